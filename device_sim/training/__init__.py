"""Local training: a phone's batches, and their gradient from torch (`plain`) or from C (`native`)."""
