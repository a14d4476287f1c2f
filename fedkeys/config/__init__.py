"""A run's settings: `options` is what a person may give, and `resolve` completes it into the groups of `settings`."""

from fedkeys.config.options import Config

__all__ = ["Config"]
