"""`fedkeys.Keyboard`: the part of a `Predictor` that is promised to users."""

import os
from pathlib import Path
from typing import Self

from fedkeys.device_sim.keyboard.predictor import Predictor
from fedkeys.models.files import keyboard_file
from fedkeys.models.inference import OnnxModel

PathLike = str | os.PathLike[str]


class Keyboard:
    """Made by `Keyboard.load`. Suggestions depend on the text and on what has been learned, never on earlier calls."""

    def __init__(self, model: OnnxModel, profile: PathLike | None = None, *, filter_obscenities: bool = True) -> None:
        folder = None if profile is None else Path(profile)
        self._predictor = Predictor(model, folder, filter_obscenities=filter_obscenities)

    @classmethod
    def load(cls, run_or_onnx: PathLike, profile: PathLike | None = None, *, filter_obscenities: bool = True) -> Self:
        """Without a profile folder, what it learns is never stored."""
        model = OnnxModel.load(keyboard_file(Path(run_or_onnx)))
        return cls(model, profile, filter_obscenities=filter_obscenities)

    def suggest(self, text: str) -> list[str]:
        """Up to three whole words, best first, for the word that `text` ends in, or the next one after a space."""
        return self._predictor.suggest(text)

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest next characters, with their probabilities. A line break is the end of the message."""
        return self._predictor.next_chars(text, count)

    def learn(self, message: str, *more: str) -> None:
        """Learn the owner's messages, without their secrets and forgotten words."""
        self._predictor.learn(message, *more)

    def forget(self, word: str, *more: str) -> None:
        """Never offer or learn these words again, in any capitalisation."""
        self._predictor.forget(word, *more)

    def reset(self) -> None:
        """Wipe all that was learned, and the list of forgotten words."""
        self._predictor.reset()
