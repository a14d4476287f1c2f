"""What a keyboard does: the network's words, the dictionary's and its owner's, mixed, filtered and ranked."""

from copy import copy
from pathlib import Path
from typing import NamedTuple

from fedkeys.errors import InputError
from fedkeys.keyboard.autocorrect import Autocorrect
from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.emoji import SEARCH
from fedkeys.keyboard.mix import mix
from fedkeys.keyboard.obscenity import is_obscene
from fedkeys.keyboard.personal import TIMES_TO_LEARN, PersonalModel
from fedkeys.keyboard.profile import Profile
from fedkeys.keyboard.secrets import SecretFilter
from fedkeys.keyboard.strip import SLOTS, Candidates, Strip, Suggestion
from fedkeys.models.symbols import normalise
from fedkeys.models.word_search import WordModel
from fedkeys.models.words import LONGEST_WORD, WORD, folded, opens_sentence, prose_words, split_last_word, wants_a_space

# The models read a long line from at least this far back. That place moves in steps, so they seldom start afresh.
_CONTEXT, _STEP = 128, 512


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
        self.language = dictionary.language if dictionary else "none"
        self._personal = PersonalModel(self.profile)
        self._filtering, self._secrets = filter_obscenities, SecretFilter(keeps_numbers=False)
        self._unlearned: tuple[SecretFilter, list[str]] = (self._secrets, [])
        self._strip = Strip(self._candidates, self._allows, patient=True)

    def suggest(self, text: str) -> list[str]:
        """Give up to three whole words, best first, for the word that `text` ends in, or the next after a space."""
        return [suggestion.word for suggestion in self.suggestions(text)]

    def suggestions(self, text: str) -> list[Suggestion]:
        """Give the words of `suggest`, with how likely each is and where it comes from."""
        text = _end_of(text)
        if split_last_word(text)[0][-1:].isdigit():  # 7pm, 3rd
            return []
        with self.profile.reading():
            self._notice_changes()
            return self._strip.show(self._as_read(text + " " * wants_a_space(text)))

    def emoji(self, text: str) -> list[str]:
        """Give up to three emoji, best first: those that a search such as `:piz` finds, or that fit the last word."""
        end, tables = normalise(text[-2 * LONGEST_WORD :]), self.dictionary.emoji if self.dictionary else None
        with self.profile.reading():
            if query := SEARCH.search(end):
                return tables.search(query[1], self._personal.emoji())[:SLOTS] if tables else []
            if not (words := prose_words(end)) or not end.rstrip(" .,!?").endswith(words[-1]):
                return []
            fitting = tables.after(folded(words[-1], self.language), self._personal.emoji()) if tables else []
            return list(dict.fromkeys(self._personal.emoji(words[-1]) + fitting))[:SLOTS]

    def correct(self, text: str) -> str:
        """Give the text with its last word as a space would leave it: corrected if it is a typo, and else as it is."""
        before, typed = split_last_word(_end_of(text))
        with self.profile.reading():
            meant = self._autocorrect().correct(self._as_read(before), normalise(typed))
        return text if meant == normalise(typed) else text.removesuffix(typed) + meant

    def revise(self, text: str) -> str:
        """Give the text with its last word but one mended, if the last shows that another was meant."""
        before, last = split_last_word(_end_of(text))
        start, typed = split_last_word(before.removesuffix(" "))
        with self.profile.reading():
            meant = self._autocorrect().revise(self._as_read(start), normalise(typed), normalise(last))
        return text if meant == normalise(typed) else text.removesuffix(f"{typed} {last}") + f"{meant} {last}"

    def opens_sentence(self, text: str) -> bool:
        """Say whether the word after this text is a sentence's first."""
        return opens_sentence(self._as_read(text))

    def learn(self, message: str, *more: str) -> Learned:
        """Learn the owner's messages, except for their secrets and forgotten words."""
        safe = self.without_secrets(message, *more)
        kept = self._personal.learn(safe.kept)
        self._unlearned[1].extend(kept)
        self._strip.source_changed()
        return safe._replace(kept=kept)

    def without_secrets(self, *messages: str) -> Learned:
        """Give what `learn` would keep if no word were forgotten, and store nothing."""
        before = copy(self._secrets)
        kept = [piece for message in messages for piece in self._secrets.without_secrets(message)]
        self._unlearned = (before, [])
        return Learned(kept, self._secrets.found > before.found)

    def unlearn(self) -> None:
        """Take back the last call of `learn` or `without_secrets`."""
        self._secrets, kept = self._unlearned
        self._personal.unlearn(kept)
        kept.clear()
        self._strip.source_changed()

    def add(self, *words: str) -> None:
        """Make words the owner's at once: they are offered, and never corrected."""
        for word in words:
            if not WORD.fullmatch(normalise(word)):
                raise InputError(f"{word!r} isn't a word, so nothing was added.")
        for word in words:
            self._personal.add(normalise(word))
        self._strip.source_changed()

    def own_words(self) -> list[str]:
        """List the words that the owner added, and then those typed twice that the dictionary lacks."""
        with self.profile.reading():
            listed = self.dictionary.frequency if self.dictionary else lambda _: 0
            return [form for form, added in self._personal.words() if added or not listed(folded(form))]

    def forget(self, word: str, *more: str) -> list[str]:
        """Erase any texts, and never offer or learn those that are words again. Gives the forms that were erased.

        Three words or more that stand together in a stored line are only erased, or "the" would be gone for good.
        """
        parts, erased = normalise(" ".join([word, *more])).split(), []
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
        """Wipe all that was learned, and the list of forgotten words."""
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

    def _as_read(self, text: str) -> str:
        """Give the end of a text's last line as the models read it. An abbreviation loses its full stop."""
        before, typed = split_last_word(_end_of(text))
        start = max(0, len(before) - _CONTEXT) // _STEP * _STEP
        context = before[start:].rpartition("\n")[2]
        stopped = split_last_word(context[:-2])[1] if context.endswith(". ") else ""
        if self.dictionary and self.dictionary.is_abbreviation(stopped):
            context = context[:-2] + " "
        return normalise(context + typed)

    def _autocorrect(self) -> Autocorrect:
        self._notice_changes()
        return Autocorrect(self.words, self.dictionary, self._personal, self._allows, self.language)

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


def _end_of(text: str) -> str:
    """Drop whole steps from a long text, so that it isn't copied again and again."""
    return text[max(0, len(text) // _STEP - 1) * _STEP :]
