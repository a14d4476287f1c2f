"""The keyboard on a phone: the shared model's words, mixed with its owner's."""

from fedkeys.keyboard.keyboard import Keyboard

__all__ = ["Keyboard"]
