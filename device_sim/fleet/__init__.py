"""What makes simulated phones differ: availability, hardware and faults."""
