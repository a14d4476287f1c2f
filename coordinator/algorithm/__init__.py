"""The server's half of an algorithm: selection, aggregation and the server's step."""
