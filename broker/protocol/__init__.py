"""What travels: messages, their bytes, topics and limits."""
