"""The drivers for wall time: separate processes that share only a broker."""
