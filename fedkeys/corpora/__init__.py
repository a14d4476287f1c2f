"""The phones' text: where it comes from, and how it is shared out."""
