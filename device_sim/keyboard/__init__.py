"""The keyboard on a phone: the shared model's words, mixed with its owner's."""

from fedkeys.device_sim.keyboard.keyboard import Keyboard

__all__ = ["Keyboard"]
