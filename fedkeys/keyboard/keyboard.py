"""`fedkeys.Keyboard`: the part of a `NetworkPredictor` that is promised to users."""

import os
from pathlib import Path
from typing import Self

from fedkeys.keyboard.predictor import NetworkPredictor
from fedkeys.models.files import keyboard_file
from fedkeys.models.inference import OnnxModel
from fedkeys.models.languages import language_of

PathLike = str | os.PathLike[str]


class Keyboard:
    """Suggests and corrects words, and learns its owner's. `Keyboard.load` makes one.

    Its answers depend on the text and on what has been learned, never on earlier calls.
    """

    def __init__(
        self,
        model: OnnxModel,
        profile: PathLike | None = None,
        *,
        filter_obscenities: bool = True,
        language: str = "none",
        run: Path | None = None,
    ) -> None:
        folder = None if profile is None else Path(profile)
        self._predictor = NetworkPredictor(model, language, folder, filter_obscenities=filter_obscenities, run=run)

    @classmethod
    def load(
        cls,
        run_or_onnx: PathLike,
        profile: PathLike | None = None,
        *,
        filter_obscenities: bool = True,
        language: str | None = None,
    ) -> Self:
        """Load a run's keyboard, with the dictionary of its language. Without a profile folder, nothing is stored."""
        onnx = keyboard_file(Path(run_or_onnx))
        language = language or language_of(onnx.parent)
        return cls(
            OnnxModel.load(onnx), profile, filter_obscenities=filter_obscenities, language=language, run=onnx.parent
        )

    def suggest(self, text: str) -> list[str]:
        """Up to three whole words, best first, for the word that `text` ends in, or the next one after a space."""
        return self._predictor.suggest(text)

    def correct(self, text: str) -> str:
        """The text with its last word as a space would leave it: corrected if it is a typo, and else as it is."""
        return self._predictor.correct(text)

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest next characters, with their probabilities. A line break is the end of the message."""
        return self._predictor.next_chars(text, count)

    def learn(self, message: str, *more: str) -> None:
        """Learn the owner's messages, without their secrets and forgotten words."""
        self._predictor.learn(message, *more)

    def forget(self, word: str, *more: str) -> None:
        """Erase any stored text. A word is never offered or learned again, in any capitalisation."""
        self._predictor.forget(word, *more)

    def reset(self) -> None:
        """Wipe all that was learned, and the list of forgotten words."""
        self._predictor.reset()
