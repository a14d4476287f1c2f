"""Keyboards that count words, to measure the federated one against."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable

from fedkeys.device_sim.keyboard.strip import Candidates, Strip
from fedkeys.models.words import last_tokens, words_in_context

_DISCOUNT = 0.85
_WORDS_A_CONTEXT = 12


class _Counts:
    """What followed one context."""

    def __init__(self) -> None:
        self.words: Counter[str] = Counter()
        self.total = 0
        self._sorted: list[str] | None = None
        self._beginning: dict[str, tuple[list[str], float]] = {}

    def add(self, word: str) -> bool:
        """Whether the word is new here."""
        self.words[word] += 1
        self.total += 1
        self._sorted = None
        self._beginning.clear()
        return self.words[word] == 1

    def probability(self, word: str) -> float:
        return max(self.words[word] - _DISCOUNT, 0) / self.total

    @property
    def left_over(self) -> float:
        return _DISCOUNT * len(self.words) / self.total

    def beginning_with(self, typed: str) -> tuple[list[str], float]:
        """The commonest such words, and the probability of all of them."""
        if typed not in self._beginning:
            words = self._sorted = self._sorted or sorted(self.words)
            fitting = words[bisect_left(words, typed) : bisect_left(words, typed + "\U0010ffff")]
            commonest = heapq.nlargest(_WORDS_A_CONTEXT, fitting, key=self.words.__getitem__)
            self._beginning[typed] = commonest, sum(map(self.probability, fitting))
        return self._beginning[typed]


class WordNgram:
    """Interpolated Kneser–Ney, with punctuation as context. Order 1 is a word-frequency list."""

    def __init__(self, order: int, messages: Iterable[str]) -> None:
        self._order = order
        self._counts: dict[tuple[str, ...], _Counts] = defaultdict(_Counts)
        self._strip = Strip(self._candidates)
        for message in messages:
            self.learn(message)

    def learn(self, message: str) -> None:
        for before_last, last, word in words_in_context(message):
            # A shorter context counts the different longer ones that a word followed.
            for context in self._contexts(before_last, last):
                if not self._counts[context].add(word):
                    break
        self._strip.source_changed()

    def suggest(self, text: str) -> list[str]:
        return [suggestion.word for suggestion in self._strip.show(text)]

    def _contexts(self, before_last: str, last: str) -> list[tuple[str, ...]]:
        contexts: list[tuple[str, ...]] = [(before_last.lower(), last.lower()), (last.lower(),), ()]
        return contexts[-self._order :]

    def _candidates(self, context: str, typed: str) -> Candidates:
        levels = [self._counts[each] for each in self._contexts(*last_tokens(context)) if each in self._counts]
        words = {word: 0.0 for counts in levels for word in counts.beginning_with(typed)[0]}
        mass, share = 0.0, 1.0
        for counts in levels:
            mass += share * counts.beginning_with(typed)[1]
            for word in words:
                words[word] += share * counts.probability(word)
            share *= counts.left_over
        return Candidates(words, mass)
