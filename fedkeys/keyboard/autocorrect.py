"""Autocorrect: choose the word that is likeliest to have been meant, among which is the word as typed.

A candidate's score is its probability in the context, times the chance that it comes out as what was typed.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.personal import TIMES_TO_LEARN, PersonalModel
from fedkeys.keyboard.typos import MISSING_SPACE, one_edit_away, typo_chance
from fedkeys.keyboard.with_dictionary import weighed
from fedkeys.models.word_search import WordModel
from fedkeys.models.words import (
    LONGEST_WORD,
    WORD,
    cased_like,
    folded,
    in_capitals,
    in_lower_case,
    is_shouted,
    last_tokens,
    opens_sentence,
)

# Before a word, in the same run of characters, these mark an address, a number, a tag, an emoticon or code.
_NOT_PROSE = re.compile(r"([\d@#$%&/\\_=<>{}\[\]|^+:;]|\w[.(]|(?<!\w)-)\S*$")
_DRAWN_OUT = re.compile(r"(.)\1\1|(..)\2")  # sooo, hahah
# What stands before an apostrophe in place of a whole word, where a vowel follows.
_ELISIONS = {
    "fr": "c d j l m n qu s t jusqu lorsqu puisqu",
    "it": "c d l un all dall dell nell sull quell quest",
    "ca": "d l m n s t",
}
_ELIDING = "aeiouyhàâéèêîô"
_LOST_ELISION = 100
# Chosen on the tuning slice. An unlisted word is real with probability _NEW_WORD * p ** _TRUST, where p is the
# network's probability for its spelling, and never less than _A_LETTER for each letter.
_NEW_WORD, _TRUST, _A_LETTER = 5e-6, 0.5, 0.04
_NO_CHECKED_LIST, _NO_DICTIONARY = 100.0, 1_000.0
_COUNTED_WORD = 0.3
# Chat has this many times more names and abbreviations than the text that was counted.
_IN_CHAT, _FLATTER = 1e-2, 0.5
# Slips are this much rarer in that text, which was mostly read over.
_COUNTED_SLIPS = 0.004
# How much likelier a word is to be meant with a capital in mid-sentence, in capitals, or after a hyphen.
_NAME, _ACRONYM, _SUFFIX = 1_000.0, 10.0, 10.0
# The owner's word stays unless they type its correction this many times as often, as people do with teh and the.
_USUAL_SLIP = 20
_OWN_WORD = 1e-4
_COMMON_WORD = 1e-4
_LOST_APOSTROPHE = 0.3
# A name that is rarer than this may well be something else, so it gets no capital.
_KNOWN_NAME = 1e-5


@dataclass(frozen=True)
class Autocorrect:
    """Corrects one word at a time."""

    model: WordModel
    dictionary: Dictionary | None
    personal: PersonalModel
    allows: Callable[[str, str], bool]

    @property
    def _language(self) -> str:
        return self.dictionary.language if self.dictionary else "none"

    def correct(self, context: str, typed: str) -> str:
        """Give the word, or the two words, that should stand in place of `typed`."""
        if not is_prose(context, typed) or self.personal.is_added(typed):
            return typed
        if typed in context.split():  # its owner has just let it stand
            return typed
        elided, apostrophe, rest = typed.replace("’", "'").partition("'")
        if apostrophe and elided.lower() in _ELISIONS.get(self._language, "").split():
            start = typed.removesuffix(typed[-len(rest) :])
            return start + self.correct(f"{context}{elided} ", typed[len(start) :])
        meant = self._in_any_case(context, typed)
        return typed if meant == typed or self._is_owners(typed, meant) else meant

    def _in_any_case(self, context: str, typed: str) -> str:
        quiet, language = in_lower_case(typed, self._language), self._language
        if typed[1:] == in_lower_case(typed[1:], language):
            caution = _NAME if typed != quiet and not opens_sentence(context) else 1
            return self._with_capital(self._likeliest(context, typed, caution * _SUFFIX ** context.endswith("-")))
        if not self.dictionary:
            return typed
        if is_shouted(typed):
            among_capitals = is_shouted(last_tokens(context)[1])
            if not among_capitals and (len(typed) < 3 or self.dictionary.is_checked(folded(quiet))):
                return typed
            meant = self._likeliest(in_lower_case(context, language), quiet, 1 if among_capitals else _ACRONYM)
            return typed if meant == quiet else in_capitals(meant, language)
        # Shift was let go a letter late, as in THe. IDs and TVs are plurals.
        least = _COMMON_WORD if typed[2:] == "s" else 0
        if typed[:2].isupper() and typed[2:].islower() and self.dictionary.frequency(folded(quiet)) > least:
            return cased_like(typed[0], self.dictionary.forms(folded(quiet))[0], language)
        return typed

    def _likeliest(self, context: str, typed: str, caution: float) -> str:
        key, dictionary = folded(typed, self._language), self.dictionary
        if dictionary and dictionary.is_checked(key):
            return _with_lost_apostrophe(dictionary, context, typed)
        if dictionary and (mended := _with_only_apostrophe(dictionary, key)):
            return cased_like(typed, mended, self._language)
        if dictionary and "'" in key and dictionary.attested(key.partition("'")[0]) and _takes_ending(dictionary, key):
            return typed
        if len(key) == 1 or (_DRAWN_OUT.search(key) and self._is_drawn_out(key)):
            return typed
        scores = self._owners_words(typed) | self._shared_words(context, typed) | self._two_words(context, typed)
        scores = {word: score for word, score in scores.items() if all(self.allows(w, typed) for w in word.split())}
        best = max(scores, key=scores.__getitem__, default=typed)
        return best if scores and scores[best] > self._as_typed(context, typed, best, caution) else typed

    def _is_drawn_out(self, key: str) -> bool:
        """Whether letters were repeated for effect. Three where the word has two are a slip: realllly, but not alll."""
        if re.fullmatch(r"\w?(..)\1+\w?|\w*(..)\2\2\w*", key):
            return True
        once = re.sub(r"(.)\1\1", r"\1\1", key, count=1)
        return once != key and not (self.dictionary and self.dictionary.is_checked(once) and key[-1] != key[-2])

    def _as_typed(self, context: str, typed: str, rival: str, caution: float) -> float:
        """The probability that the word is meant just as it stands."""
        key, dictionary = folded(typed, self._language), self.dictionary
        if dictionary and key == folded(rival).replace("'", "") and not dictionary.attested(key):
            return 0.0  # the fleet writes dont so often that the network takes it for a word
        [probability] = self.model.probabilities(context, [typed])
        if dictionary and dictionary.language != "en" and dictionary.frequency(key):
            return caution * probability
        doubt = _NO_DICTIONARY if not dictionary else 1 if dictionary.language == "en" else _NO_CHECKED_LIST
        spelling = max(probability, _A_LETTER ** (len(key) + 1))
        counted = _in_chat(dictionary, key) if dictionary else 0
        if dictionary and not counted and not dictionary.forms(folded(rival))[0].islower():
            caution = 1  # Thrusday
        return caution * max(probability * _COUNTED_WORD, doubt * _NEW_WORD * math.pow(spelling, _TRUST), counted)

    def _shared_words(self, context: str, typed: str) -> dict[str, float]:
        key = folded(typed, self._language)
        if self.dictionary:
            return weighed(self.model, self.dictionary, context, typed, self.dictionary.near(key))
        # The network's own search allows for slips, and its best word must stand out to count as one.
        chances = {word: typo_chance(folded(word), key, 1) for word in self.model.completions(context, typed).words}
        words = [word for word, chance in chances.items() if 0 < chance < 1]
        probabilities = self.model.probabilities(context, words)
        return {word: p * chances[word] for word, p in zip(words, probabilities, strict=True)}

    def _owners_words(self, typed: str) -> dict[str, float]:
        key, scores = folded(typed), {}
        for word, spellings in self.personal.spellings(one_edit_away(key)).items():
            if spellings.total() >= TIMES_TO_LEARN and not (self.dictionary and self.dictionary.frequency(word)):
                form = max(spellings, key=lambda form: (bool(form and spellings[form]), spellings[form])) or word
                scores[cased_like(typed, form, self._language)] = _OWN_WORD * typo_chance(word, key)
        return scores

    def _two_words(self, context: str, typed: str) -> dict[str, float]:
        """Two words without their space, or with a key from just above the space bar in its place."""
        if not (dictionary := self.dictionary):
            return {}
        key, splits = folded(typed, self._language), dict[tuple[str, str], float]()
        for cut in range(1, len(key)):
            rests = {key[cut:]: MISSING_SPACE} | ({key[cut + 1 :]: MISSING_SPACE / 5} if key[cut] in "cvbn" else {})
            for first in self._whole_words(dictionary, key[:cut]):
                for rest, chance in rests.items():
                    splits |= {(first, second): chance for second in self._whole_words(dictionary, rest)}
        scores = {}
        for pair in sorted(splits, key=lambda pair: -math.prod(map(dictionary.frequency, pair)) * splits[pair])[:2]:
            first = cased_like(typed, dictionary.forms(pair[0])[0], self._language)
            second = dictionary.forms(pair[1])[0]
            [start] = self.model.probabilities(context, [first])
            [end] = self.model.probabilities(f"{context}{first} ", [second])
            scores[f"{first} {second}"] = start * end * splits[pair]
        return scores

    @staticmethod
    def _whole_words(dictionary: Dictionary, key: str) -> list[str]:
        if dictionary.language != "en":  # many languages join words on purpose, but seldom two common ones
            return [key] if dictionary.frequency(key) > _COMMON_WORD else []
        words = [word for word in (key, *dictionary.with_apostrophe(key)) if dictionary.is_checked(word)]
        return [
            word
            for word in words
            if len(word) > 2 or word in ("a", "i") or (word[1:] and dictionary.frequency(word) > _COMMON_WORD)
        ]

    def _with_capital(self, word: str) -> str:
        key, dictionary = folded(word), self.dictionary
        if not (dictionary and word.islower() and dictionary.frequency(key) > _KNOWN_NAME):
            return word
        form = cased_like(word, dictionary.forms(key)[0])
        return word if form.islower() else form

    def _is_owners(self, typed: str, meant: str) -> bool:
        """Whether the owner writes it so on purpose."""
        spellings = self.personal.spellings({folded(typed), folded(meant)})
        as_typed, as_meant = spellings[folded(typed)], spellings[folded(meant)]
        same_word = as_typed is as_meant
        times, rival = (as_typed[typed], as_typed[meant]) if same_word else (as_typed.total(), as_meant.total())
        return times >= TIMES_TO_LEARN and rival < _USUAL_SLIP * times


def _in_chat(dictionary: Dictionary, key: str) -> float:
    """How common a word is in chat, by the part of its count that slips of other words don't explain."""
    slips = sum(dictionary.frequency(word) * chance for word, chance in dictionary.near(key).items())
    meant = max(0.0, dictionary.attested(key) - _COUNTED_SLIPS * slips)
    return _IN_CHAT * math.pow(meant, _FLATTER)


def _with_lost_apostrophe(dictionary: Dictionary, context: str, typed: str) -> str:
    """Choose between its and it's. The fleet leaves out apostrophes too, so only the dictionary can tell."""
    key, clause = folded(typed), context.rpartition(", ")[2]
    entries = dictionary.entries(clause, [key, *filter(dictionary.is_checked, dictionary.with_apostrophe(key))])
    scores = {word: dictionary.frequency(word) * entry.lift for word, entry in entries.items()}
    best = max(scores, key=lambda word: scores[word] * (1 if word == key else _LOST_APOSTROPHE))
    return typed if best == key else cased_like(typed, dictionary.forms(best)[0])


def _with_only_apostrophe(dictionary: Dictionary, key: str) -> str | None:
    """Give what an apostrophe makes of a string that is hardly a word without one: it'd, c'est."""
    for word in filter(dictionary.is_checked, dictionary.with_apostrophe(key)):
        if not dictionary.attested(key):
            return dictionary.forms(word)[0]
    own = dictionary.frequency(key)
    for elided in _ELISIONS.get(dictionary.language, "").split():
        rest = key.removeprefix(elided)
        elides = rest != key and rest[1:] and rest[0] in _ELIDING
        if elides and own < _KNOWN_NAME < dictionary.frequency(rest) > _LOST_ELISION * own:
            return f"{elided}'{rest}"
    return None


def _takes_ending(dictionary: Dictionary, key: str) -> bool:
    """Whether what follows the apostrophe may be added to any word: Mei's, or the Turkish Ankara'da."""
    return dictionary.language != "en" or key.endswith("'s")


def is_prose(context: str, typed: str) -> bool:
    """Not so a word in an address, or between backticks."""
    if not WORD.fullmatch(typed) or len(typed) > LONGEST_WORD:
        return False
    return not (_NOT_PROSE.search(context[-4 * LONGEST_WORD :]) or context.count("`") % 2)
