"""`fedkeys.Keyboard`."""

import hashlib
import os
from pathlib import Path
from typing import Self

from fedkeys.device_sim.keyboard.mix import TIMES_TO_LEARN, Mix
from fedkeys.device_sim.keyboard.obscenity import is_obscene
from fedkeys.device_sim.keyboard.personal import PersonalModel
from fedkeys.device_sim.keyboard.profile import Profile
from fedkeys.device_sim.keyboard.secrets import SecretFilter
from fedkeys.device_sim.keyboard.strip import Candidates, Strip, Suggestion
from fedkeys.models.errors import InputError
from fedkeys.models.files import keyboard_file
from fedkeys.models.inference import OnnxModel
from fedkeys.models.symbols import normalise
from fedkeys.models.word_search import WordSearch
from fedkeys.models.words import WORD, folded, wants_a_space

PathLike = str | os.PathLike[str]


class Keyboard:
    """Suggestions depend on the text and on what has been learned, never on earlier calls."""

    def __init__(self, model: OnnxModel, profile: PathLike | None = None, *, filter_obscenities: bool = True) -> None:
        self.profile = Profile(None if profile is None else Path(profile))
        self.mix = Mix()
        self._personal = PersonalModel(self.profile)
        self._filtering, self._secrets = filter_obscenities, SecretFilter()
        self._strip = Strip(self._candidates, self._allows)
        self.use_model(model)

    @classmethod
    def load(cls, run_or_onnx: PathLike, profile: PathLike | None = None, *, filter_obscenities: bool = True) -> Self:
        """Without a profile folder, what it learns is never stored."""
        model = OnnxModel.load(keyboard_file(Path(run_or_onnx)))
        return cls(model, profile, filter_obscenities=filter_obscenities)

    def suggest(self, text: str) -> list[str]:
        """Up to three whole words, best first, for the word that `text` ends in, or the next one after a space."""
        return [suggestion.word for suggestion in self.suggestions(text)]

    def suggestions(self, text: str) -> list[Suggestion]:
        """The same words, each with its probability and whether it comes from the owner's text."""
        message = _last_message(text)
        with self.profile.reading():
            if self.profile.changed_elsewhere():
                self.use_model(self.shared_model)
            return self._strip.show(message + " " * wants_a_space(message))

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        """The likeliest next characters, with their probabilities. A line break is the end of the message."""
        return self.search.next_chars(_last_message(text), count)

    def learn(self, *messages: str) -> list[str]:
        """Returns what was kept: secrets and forgotten words are left out."""
        self._strip.source_changed()
        return self._personal.learn(piece for message in messages for piece in self.without_secrets(message))

    def without_secrets(self, message: str) -> list[str]:
        return [piece for line in normalise(message).splitlines() for piece in self._secrets.safe_pieces(line)]

    def forget(self, *words: str) -> None:
        """Never offer or learn these words again, in any capitalisation."""
        for word in words:
            if not WORD.fullmatch(normalise(word)):
                raise InputError(f"{word!r} isn't a word, so nothing was forgotten.")
        for word in words:
            self._personal.forget(normalise(word))
        self.use_model(self.shared_model)

    def reset(self) -> None:
        """Wipe all that was learned, and the list of forgotten words."""
        self.profile.wipe()
        self.use_model(self.shared_model)

    @property
    def filter_obscenities(self) -> bool:
        return self._filtering

    @filter_obscenities.setter
    def filter_obscenities(self, on: bool) -> None:
        self._filtering = on
        self._strip.source_changed()

    def use_model(self, shared: OnnxModel) -> None:
        """Switch to a shared model, or to the owner's fine-tuned copy of it where the profile has one."""
        self.shared_model = shared
        with self.profile.reading():
            tuned = self.profile.network(hashlib.sha256(shared.serialised).digest())
        self.search = WordSearch(OnnxModel(tuned) if tuned else shared)
        self._strip.source_changed()

    def keep_fine_tuned(self, tuned: OnnxModel) -> None:
        self.profile.keep_network(hashlib.sha256(self.shared_model.serialised).digest(), tuned.serialised)
        self.use_model(self.shared_model)

    def _candidates(self, context: str, typed: str) -> Candidates:
        return self.mix(self.search.completions(context, typed), self._personal, context, typed)

    def _allows(self, word: str, typed: str) -> bool:
        key = folded(word)
        if self._personal.is_forgotten(word):
            return False
        if self._filtering and key != folded(typed) and is_obscene(key):
            return self._personal.spellings([key])[key].total() >= TIMES_TO_LEARN
        return True


def _last_message(text: str) -> str:
    return normalise(text.rpartition("\n")[2])
