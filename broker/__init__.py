"""What travels, and how: messages, topics, chunks, links, and starting a broker."""
