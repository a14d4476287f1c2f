"""A run's settings: what they are, their defaults, and their file."""

from fedkeys.config.settings import Config

__all__ = ["Config"]
