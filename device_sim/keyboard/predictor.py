"""What a keyboard does: the shared model's words and its owner's, mixed, filtered and ranked."""

from pathlib import Path

from fedkeys.device_sim.keyboard.mix import TIMES_TO_LEARN, mix
from fedkeys.device_sim.keyboard.obscenity import is_obscene
from fedkeys.device_sim.keyboard.personal import PersonalModel
from fedkeys.device_sim.keyboard.profile import Profile
from fedkeys.device_sim.keyboard.secrets import SecretFilter
from fedkeys.device_sim.keyboard.strip import Candidates, Strip, Suggestion
from fedkeys.errors import InputError
from fedkeys.models.inference import OnnxModel
from fedkeys.models.symbols import normalise
from fedkeys.models.word_search import WordSearch
from fedkeys.models.words import WORD, folded, wants_a_space


class Predictor:
    """Suggestions depend on the text and on what has been learned, never on earlier calls."""

    def __init__(self, model: OnnxModel, profile: Path | None = None, *, filter_obscenities: bool = True) -> None:
        self.profile = Profile(profile)
        self._personal = PersonalModel(self.profile)
        self._filtering, self._secrets = filter_obscenities, SecretFilter()
        self._strip = Strip(self._candidates, self._allows)
        self.use_model(model)

    def suggest(self, text: str) -> list[str]:
        return [suggestion.word for suggestion in self.suggestions(text)]

    def suggestions(self, text: str) -> list[Suggestion]:
        message = _last_message(text)
        with self.profile.reading():
            if self.profile.changed_elsewhere():
                self.use_model(self._shared)
            return self._strip.show(message + " " * wants_a_space(message))

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        if count < 1:
            raise InputError(f"count must be 1 at least, not {count}.")
        return self.search.next_chars(_last_message(text), count)

    def learn(self, *messages: str) -> list[str]:
        """Returns what was kept: secrets and forgotten words are left out."""
        self._strip.source_changed()
        return self._personal.learn(piece for message in messages for piece in self.without_secrets(message))

    def without_secrets(self, message: str) -> list[str]:
        return self._secrets.without_secrets(message)

    def forget(self, *words: str) -> None:
        for word in words:
            if not WORD.fullmatch(normalise(word)):
                raise InputError(f"{word!r} isn't a word, so nothing was forgotten.")
        for word in words:
            self._personal.forget(normalise(word))
        self.use_model(self._shared)

    def reset(self) -> None:
        self.profile.wipe()
        self.use_model(self._shared)

    @property
    def filter_obscenities(self) -> bool:
        return self._filtering

    @filter_obscenities.setter
    def filter_obscenities(self, on: bool) -> None:
        self._filtering = on
        self._strip.source_changed()

    def use_model(self, shared: OnnxModel) -> None:
        """Switch to a shared model, or to the owner's fine-tuned copy of it where the profile has one."""
        self._shared = shared
        with self.profile.reading():
            tuned = self.profile.network(shared.serialised)
        self.search = WordSearch(OnnxModel(tuned) if tuned else shared)
        self._strip.source_changed()

    def keep_fine_tuned(self, tuned: OnnxModel) -> None:
        self.profile.keep_network(self._shared.serialised, tuned.serialised)
        self.use_model(self._shared)

    def _candidates(self, context: str, typed: str) -> Candidates:
        return mix(self.search.completions(context, typed), self._personal, context, typed)

    def _allows(self, word: str, typed: str) -> bool:
        key = folded(word)
        if self._personal.is_forgotten(word):
            return False
        if self._filtering and key != folded(typed) and is_obscene(key):
            return self._personal.spellings([key])[key].total() >= TIMES_TO_LEARN
        return True


def _last_message(text: str) -> str:
    return normalise(text.rpartition("\n")[2])
