"""Keyboards that count words, to measure the federated one against."""

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from fedkeys.keyboard.strip import Candidates, Strip
from fedkeys.models.word_search import Completions
from fedkeys.models.words import last_tokens, words_in_context

_DISCOUNT = 0.85
_WORDS_A_CONTEXT = 12


class _Counts:
    """What followed one context."""

    def __init__(self) -> None:
        self.words: dict[str, int] = {}
        self.total = 0
        self._sorted: list[str] | None = None
        self._beginning: dict[str, tuple[list[str], float]] = {}

    def add(self, word: str, times: int) -> bool:
        """Count a word, and say whether it is new here."""
        before = self.words.get(word, 0)
        self.words[word] = before + times
        self.total += times
        self._sorted = None
        self._beginning.clear()
        return not before

    def probability(self, word: str) -> float:
        return max(self.words.get(word, 0) - _DISCOUNT, 0) / self.total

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
    """Interpolated Kneser–Ney, with punctuation as context, as a `WordModel`. Order 1 is a word-frequency list."""

    def __init__(self, order: int, messages: Iterable[str], only_for: Iterable[str] | None = None) -> None:
        """With `only_for`, it is made far sooner, and knows only the contexts that occur in those messages."""
        self._order = order
        self._counts: dict[tuple[str, ...], _Counts] = defaultdict(_Counts)
        self._strip = Strip(lambda context, typed: Candidates(*self.completions(context, typed)))
        wanted = {gram[start:-1] for gram in self._grams(only_for or ()) for start in range(order)}
        grams = Counter(self._grams(messages))
        for _ in range(order):
            for gram, times in grams.items():
                if not wanted or gram[:-1] in wanted:
                    self._counts[gram[:-1]].add(gram[-1], times)
            # A shorter context counts the different longer ones that a word followed.
            grams = Counter(gram[1:] for gram in grams)

    def learn(self, message: str) -> None:
        """Count the words of one more message."""
        for gram in self._grams([message]):
            for start in range(self._order):
                if not self._counts[gram[start:-1]].add(gram[-1], 1):
                    break
        self._strip.source_changed()

    def suggest(self, text: str) -> list[str]:
        """Give the three words that these counts alone would show."""
        return [suggestion.word for suggestion in self._strip.show(text)]

    def completions(self, context: str, typed: str, *, slips: bool = True) -> Completions:
        levels = list(self._levels(context))
        words = list(dict.fromkeys(word for counts, _ in levels for word in counts.beginning_with(typed)[0]))
        mass = sum(share * counts.beginning_with(typed)[1] for counts, share in levels)
        return Completions(dict(zip(words, self.probabilities(context, words), strict=True)), mass)

    def probabilities(self, context: str, words: Sequence[str]) -> list[float]:
        levels = list(self._levels(context))
        return [sum(share * counts.probability(word) for counts, share in levels) for word in words]

    def _grams(self, messages: Iterable[str]) -> Iterator[tuple[str, ...]]:
        triples = chain.from_iterable(map(words_in_context, messages))
        return ((before_last.lower(), last.lower(), word)[-self._order :] for before_last, last, word in triples)

    def _levels(self, context: str) -> Iterator[tuple[_Counts, float]]:
        """The counts after each context that was seen, longest first, with the share that the longer ones left."""
        share, tokens = 1.0, tuple(map(str.lower, last_tokens(context)))
        for start in range(3 - self._order, 3):
            if counts := self._counts.get(tokens[start:]):
                yield counts, share
                share *= counts.left_over
