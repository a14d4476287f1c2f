"""The life of a round: synchronous, buffered or masked."""
