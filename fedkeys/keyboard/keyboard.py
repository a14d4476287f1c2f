"""`fedkeys.Keyboard`: a `Predictor` on the federated network, with a language's dictionary beside it."""

import os
from pathlib import Path
from typing import Self

from fedkeys.errors import InputError
from fedkeys.keyboard.added_words import dictionary_of, keyboard_language
from fedkeys.keyboard.predictor import Predictor
from fedkeys.keyboard.with_dictionary import WithDictionary
from fedkeys.models.files import keyboard_file
from fedkeys.models.inference import OnnxModel
from fedkeys.models.word_search import WordSearch

PathLike = str | os.PathLike[str]


class Keyboard(Predictor):
    """Suggests and corrects words, and learns its owner's. `Keyboard.load` makes one."""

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
        super().__init__(WordSearch(model), dictionary_of(run, language), folder, filter_obscenities=filter_obscenities)
        self.use_model(model)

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
        language = language or keyboard_language(onnx.parent)
        return cls(
            OnnxModel.load(onnx), profile, filter_obscenities=filter_obscenities, language=language, run=onnx.parent
        )

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        """Give the likeliest next characters, with their probabilities. A line break is the end of the message."""
        if count < 1:
            raise InputError(f"count must be 1 at least, not {count}.")
        return self.search.next_chars(self._as_read(text), count)

    def use_model(self, shared: OnnxModel) -> None:
        """Switch to a shared model, or to the owner's fine-tuned copy of it where the profile has one."""
        self._shared = shared
        with self.profile.reading():
            tuned = self.profile.network(shared.serialised)
        self.search = WordSearch(OnnxModel(tuned) if tuned else shared)
        self.words = WithDictionary(self.search, self.dictionary) if self.dictionary else self.search
        self._strip.source_changed()

    def keep_fine_tuned(self, tuned: OnnxModel) -> None:
        """Store the owner's fine-tuned copy of the shared model, and type on it."""
        self.profile.keep_network(self._shared.serialised, tuned.serialised)
        self._profile_changed()

    def _profile_changed(self) -> None:
        self.use_model(self._shared)
