"""A run's folder and progress: metrics, checkpoints and the summary."""
