"""The rounds: selection, averaging, the server's step and checkpoints."""
