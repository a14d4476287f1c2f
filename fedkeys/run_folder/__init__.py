"""A run's folder: finding one, and writing one so that a kill or a full disk loses nothing saved."""
