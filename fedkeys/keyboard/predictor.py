"""What a keyboard does: the network's words, the dictionary's and its owner's, mixed, filtered and ranked."""

from pathlib import Path
from typing import NamedTuple

from fedkeys.errors import InputError
from fedkeys.keyboard.added_words import dictionary_of
from fedkeys.keyboard.autocorrect import Autocorrect
from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.mix import mix
from fedkeys.keyboard.obscenity import is_obscene
from fedkeys.keyboard.personal import TIMES_TO_LEARN, PersonalModel
from fedkeys.keyboard.profile import Profile
from fedkeys.keyboard.secrets import SecretFilter
from fedkeys.keyboard.strip import Candidates, Strip, Suggestion
from fedkeys.keyboard.with_dictionary import WithDictionary
from fedkeys.models.inference import OnnxModel
from fedkeys.models.symbols import normalise
from fedkeys.models.word_search import WordModel, WordSearch
from fedkeys.models.words import WORD, folded, split_last_word, wants_a_space


class Learned(NamedTuple):
    kept: list[str]
    """The pieces of text that were learned: all but secrets and forgotten words."""
    had_secret: bool


class Predictor:
    """Suggests and corrects words from any model of words, and learns its owner's.

    Its answers depend on the text and on what has been learned, never on earlier calls.
    """

    def __init__(
        self,
        words: WordModel,
        dictionary: Dictionary | None,
        profile: Path | None = None,
        *,
        filter_obscenities: bool = True,
    ) -> None:
        self.words, self.dictionary, self.profile = words, dictionary, Profile(profile)
        self._personal = PersonalModel(self.profile)
        self._filtering, self._secrets = filter_obscenities, SecretFilter(keeps_numbers=False)
        self._strip = Strip(self._candidates, self._allows, patient=True)

    def suggest(self, text: str) -> list[str]:
        """Give the words of `suggestions`."""
        return [suggestion.word for suggestion in self.suggestions(text)]

    def suggestions(self, text: str) -> list[Suggestion]:
        """Give up to three words for the end of a text."""
        message = _last_message(text)
        if split_last_word(message)[0][-1:].isdigit():  # 7pm, 3rd
            return []
        with self.profile.reading():
            self._notice_changes()
            return self._strip.show(message + " " * wants_a_space(message))

    def correct(self, text: str) -> str:
        """Give the text with its last word as a space would leave it."""
        before, typed = split_last_word(text)
        with self.profile.reading():
            self._notice_changes()
            autocorrect = Autocorrect(self.words, self.dictionary, self._personal, self._allows)
            meant = autocorrect.correct(_last_message(before), normalise(typed))
        return text if meant == normalise(typed) else before + meant

    def learn(self, *messages: str) -> Learned:
        """Learn the owner's messages, except for their secrets and forgotten words."""
        safe = self.without_secrets(*messages)
        self._strip.source_changed()
        return safe._replace(kept=self._personal.learn(safe.kept))

    def without_secrets(self, *messages: str) -> Learned:
        """Give what `learn` would keep if no word were forgotten, and store nothing."""
        found = self._secrets.found
        kept = [piece for message in messages for piece in self._secrets.without_secrets(message)]
        return Learned(kept, self._secrets.found > found)

    def add(self, *words: str) -> None:
        """Make words the owner's at once: they are offered, and never corrected."""
        for word in _whole_words(words):
            self._personal.add(word)
        self._strip.source_changed()

    def own_words(self) -> list[str]:
        """List the words that the owner added, and then those typed twice that the dictionary lacks."""
        with self.profile.reading():
            listed = self.dictionary.frequency if self.dictionary else lambda _: 0
            return [form for form, added in self._personal.words() if added or not listed(folded(form))]

    def forget(self, *texts: str) -> list[str]:
        """Erase any texts, and never offer or learn those that are words again. Gives the forms that were erased.

        Three words or more that stand together in a stored line are only erased, or "the" would be gone for good.
        """
        parts, erased = normalise(" ".join(texts)).split(), []
        if len(parts) > 2 and self._personal.erase(" ".join(parts)):
            parts, erased = [], [" ".join(parts)]
        for part in parts:
            if WORD.fullmatch(part):
                erased += self._personal.forget(part)
            elif self._personal.erase(part):
                erased.append(part)
        self._profile_changed()
        return erased

    def reset(self) -> None:
        """Wipe the profile."""
        self.profile.wipe()
        self._profile_changed()

    @property
    def filter_obscenities(self) -> bool:
        """Whether obscenities are withheld until the owner has typed them."""
        return self._filtering

    @filter_obscenities.setter
    def filter_obscenities(self, on: bool) -> None:
        self._filtering = on
        self._strip.source_changed()

    def _notice_changes(self) -> None:
        if self.profile.changed_elsewhere():
            self._profile_changed()

    def _profile_changed(self) -> None:
        self._strip.source_changed()

    def _candidates(self, context: str, typed: str) -> Candidates:
        return mix(self.words.completions(context, typed), self._personal, self.dictionary, context, typed)

    def _allows(self, word: str, typed: str) -> bool:
        key = folded(word)
        if self._personal.is_forgotten(word):
            return False
        if self._filtering and key != folded(typed) and is_obscene(key):
            return self._personal.spellings([key])[key].total() >= TIMES_TO_LEARN
        return True


class NetworkPredictor(Predictor):
    """The keyboard of a phone: a `Predictor` on the federated network, with a language's dictionary beside it."""

    def __init__(
        self,
        model: OnnxModel,
        language: str,
        profile: Path | None = None,
        *,
        filter_obscenities: bool = True,
        run: Path | None = None,
    ) -> None:
        dictionary = dictionary_of(run, language)
        super().__init__(WordSearch(model), dictionary, profile, filter_obscenities=filter_obscenities)
        self.use_model(model)

    def next_chars(self, text: str, count: int = 5) -> list[tuple[str, float]]:
        """Give the network's likeliest next characters, with their probabilities."""
        if count < 1:
            raise InputError(f"count must be 1 at least, not {count}.")
        return self.search.next_chars(_last_message(text), count)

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


def _last_message(text: str) -> str:
    """Give the text after the last line break, as the models read it."""
    return normalise(text.rpartition("\n")[2])


def _whole_words(words: tuple[str, ...]) -> list[str]:
    for word in words:
        if not WORD.fullmatch(normalise(word)):
            raise InputError(f"{word!r} isn't a word, so nothing was added.")
    return list(map(normalise, words))
