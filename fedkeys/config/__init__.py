"""A run's settings: `options` is what a person may give, `defaults` the layers under that, `resolve` the result."""

from fedkeys.config.options import Config

__all__ = ["Config"]
