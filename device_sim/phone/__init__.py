"""The phone's end of the protocol."""
