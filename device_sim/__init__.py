"""The phone: its text, its availability, its training and its keyboard."""
