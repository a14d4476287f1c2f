"""A language's words: how common each is in a context, which take capitals, and which lie near a typo."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedkeys.keyboard.emoji import Emoji
from fedkeys.keyboard.typos import letter_bags, typo_chance
from fedkeys.models.words import LONGEST_WORD, WORD, folded, last_tokens

# A word's probability is a mixture of the trigrams', its plain frequency, and the pairs'.
_TRIGRAMS, _FREQUENCY, _PAIRS = 0.8, 0.15, 0.05
# The pairs hold no apostrophes, so what follows "don't" is looked up under "not".
_SPELLED_OUT = {"t": "not", "m": "am", "s": "is", "re": "are", "ve": "have", "ll": "will", "d": "would"}
_SHORTLIST = 64


class Tables(msgspec.Struct, frozen=True):
    """A dictionary as it is cached. The bytes are arrays, in the order of the words."""

    words: str
    """Folded, sorted, and one a line."""
    frequencies: bytes
    checked: bytes
    bags: bytes
    capitals: dict[str, str]
    pair_starts: bytes
    """Where each word's followers begin in the next two."""
    pair_words: bytes
    pair_shares: bytes
    rare: dict[str, float]
    """The frequencies of short words that are too rare to offer, but are no misspellings."""
    abbreviations: frozenset[str]
    """The words after which a full stop ends no sentence."""
    emoji: Emoji


class Trigrams(Protocol):
    def prob(self, words: list[str], /) -> int:
        """The logarithm, to base 1.0001, of the first word's probability after the others, which run backwards."""


class Entry(NamedTuple):
    probability: float
    lift: float
    """How many times likelier the context makes the word than it is anywhere."""


class Dictionary:
    """Looks words up by their beginning or by their letters. Except in `forms`, all words are folded."""

    def __init__(self, language: str, tables: Tables, trigrams: Trigrams | None = None) -> None:
        self.language, self._trigrams = language, trigrams
        self._words, self._capitals = tables.words.split("\n"), tables.capitals
        self._rare, self._abbreviations, self.emoji = tables.rare, tables.abbreviations, tables.emoji
        self._frequencies = np.frombuffer(tables.frequencies, np.float64)
        self._checked = np.frombuffer(tables.checked, np.bool_)
        self._bags = np.frombuffer(tables.bags, np.uint64)
        self._pair_starts = np.frombuffer(tables.pair_starts, np.int32)
        self._pair_words = np.frombuffer(tables.pair_words, np.int32)
        self._pair_shares = np.frombuffer(tables.pair_shares, np.float32)
        self._commonest = lru_cache(maxsize=4_096)(self._find_commonest)
        self._after = lru_cache(maxsize=8)(self._read_context)
        self.near = lru_cache(maxsize=1_024)(self._near)

    def frequency(self, word: str) -> float:
        """The word's share of all text, or 0 if it isn't listed."""
        index = self._index(word)
        return 0.0 if index is None else float(self._frequencies[index])

    def attested(self, word: str) -> float:
        """The word's share of all text, even if it is too rare to be listed."""
        return self.frequency(word) or self._rare.get(word, 0.0)

    def is_checked(self, word: str) -> bool:
        """Whether a list of right spellings has it. Slang and most names are only counted."""
        index = self._index(word)
        return index is not None and bool(self._checked[index])

    def lacks(self, word: str) -> bool:
        """Whether no list vouches for it, in any capitals, nor for its stem if it ends in 's."""
        if self.language != "en":  # only English has checked lists
            return not self.frequency(word)
        return not any(self.is_checked(each) or each in self._capitals for each in (word, word.removesuffix("'s")))

    def is_abbreviation(self, word: str) -> bool:
        """Whether a full stop after the word ends no sentence."""
        return word.lower() in self._abbreviations

    def forms(self, word: str) -> list[str]:
        """How the word is written in mid-sentence. Folding loses the German ß, so there may be two ways."""
        stem, apostrophe, ending = word.partition("'")
        form = self._capitals.get(word) or self._capitals.get(stem, stem) + apostrophe + ending
        if self.language == "de" and "ss" in form:
            return [form, form.replace("ss", "ß")][:: -1 if re.search("(ei|ie|eu|äu)ss", form) else 1]
        return [re.sub("σ$", "ς", form)]

    def entries(self, context: str, words: Iterable[str]) -> dict[str, Entry]:
        """Those of the words that are listed, as likely as they are after the context."""
        return self._entries(context, [index for index in map(self._index, words) if index is not None])

    def completions(self, context: str, typed: str, count: int) -> tuple[dict[str, Entry], float]:
        """The likeliest words that begin with `typed`, and the probability of all that do."""
        start, end = self._span(typed)
        commonest, frequency = self._commonest(start, end, 3 * count)
        followers, shares = self._followers(context)
        first, last = followers.searchsorted((start, end))
        likeliest = followers[first:last][_largest(shares[first:last], 3 * count)].tolist()
        entries = self._entries(context, list(dict.fromkeys(commonest + likeliest)))
        unlisted = max(0.0, frequency - sum(map(self.frequency, entries)))
        mass = min(1.0, sum(entry.probability for entry in entries.values()) + unlisted)
        return dict(sorted(entries.items(), key=lambda item: -item[1].probability)[:count]), mass

    def commonest(self, typed: str, count: int) -> list[str]:
        """The commonest words that begin with `typed`, whatever the context."""
        return [self._words[index] for index in self._commonest(*self._span(typed), count)[0]]

    def with_apostrophe(self, typed: str) -> list[str]:
        """The words that `typed` becomes with an apostrophe among its last letters."""
        spelled = (f"{typed[:-back]}'{typed[-back:]}" for back in (1, 2, 3, 5) if back < len(typed))
        return [word for word in spelled if self.frequency(word)]

    def _near(self, typed: str) -> dict[str, float]:
        """The words within two slips of `typed`, each with the chance that it comes out so."""
        slips, [bag] = (1 if len(typed) <= 4 else 2), letter_bags([typed])
        near = np.flatnonzero(np.bitwise_count(self._bags ^ bag) <= 2 * slips)
        lost, gained = np.bitwise_count(self._bags[near] & ~bag), np.bitwise_count(~self._bags[near] & bag)
        distance = np.maximum(lost, gained)
        start, end = self._span(typed[0])
        # Only the most promising are compared letter by letter.
        promise = np.log(self._frequencies[near]) - 5.0 * distance + 4.0 * ((start <= near) & (near < end))
        promise[distance > slips] = -np.inf
        words = (self._words[index] for index in near[_largest(promise, _SHORTLIST)].tolist())
        return {word: chance for word in words if word != typed and (chance := typo_chance(word, typed, slips))}

    def _entries(self, context: str, indices: list[int]) -> dict[str, Entry]:
        followers, shares = self._followers(context)
        paired = frequencies = self._frequencies[indices]
        if len(followers):
            places = followers.searchsorted(indices).clip(max=len(followers) - 1)
            paired = np.where(followers[places] == indices, shares[places], 0.0)
        words, entries = [self._words[index] for index in indices], {}
        for word, frequency, pair, trigram in zip(
            words, frequencies.tolist(), paired.tolist(), self._by_trigrams(context, words), strict=True
        ):
            probability, lift = trigram or (0.6 * frequency + 0.4 * pair, 1.0)
            entries[word] = Entry(_TRIGRAMS * probability + _FREQUENCY * frequency + _PAIRS * pair, lift)
        return entries

    def _by_trigrams(self, context: str, words: list[str]) -> Iterator[tuple[float, float] | None]:
        history, trigrams = self._after(context)[0], self._trigrams
        for word in words:
            if trigrams and word.isascii() and (anywhere := 1.0001 ** trigrams.prob([word])):
                here = 1.0001 ** trigrams.prob([word, *history])
                yield here, here / anywhere
            else:
                yield None

    def _followers(self, context: str) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        row = self._after(context)[1]
        return self._pair_words[row], self._pair_shares[row]

    def _read_context(self, context: str) -> tuple[list[str], slice]:
        """The sentence's last two words, backwards, and where the last word's pairs lie."""
        sentence = re.split(r"[.!?]", folded(context[-3 * LONGEST_WORD :]))[-1]
        last = folded(last_tokens(context)[1])
        index = self._index(_SPELLED_OUT.get(last.partition("'")[2], last))
        row = slice(0) if index is None else slice(*self._pair_starts[index : index + 2].tolist())
        return ["<s>", *WORD.findall(sentence)][:-3:-1], row

    def _find_commonest(self, start: int, end: int, count: int) -> tuple[list[int], float]:
        frequencies = self._frequencies[start:end]
        return (start + _largest(frequencies, count)).tolist(), float(frequencies.sum())

    def _index(self, word: str) -> int | None:
        index = bisect_left(self._words, word)
        return index if self._words[index : index + 1] == [word] else None

    def _span(self, typed: str) -> tuple[int, int]:
        return bisect_left(self._words, typed), bisect_left(self._words, typed + "\U0010ffff")


def _largest(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Where the largest values are, in no order."""
    return np.arange(len(values)) if len(values) <= count else np.argpartition(values, -count)[-count:]
