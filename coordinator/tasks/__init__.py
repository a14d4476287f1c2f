"""The server's half of what a round carries: training, or a counting task."""
