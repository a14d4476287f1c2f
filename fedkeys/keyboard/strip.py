"""Which three words to show. The keyboard and the baselines that it is measured against share these rules."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fedkeys.models.words import LONGEST_WORD, folded, split_last_word

SLOTS = 3
# What a word is worth by the letters that it still lacks: a nearly typed word saves few keys.
_WORTH = (0.05, 0.75, 0.95, 1.1, 1.2, 1.3)
# From so many letters on, a word with this share keeps its slot though it was typed past.
_OVERLOOKED_LETTERS, _OVERLOOKED = 3, 0.2
_NEGLIGIBLE = 0.002


class Candidates(NamedTuple):
    words: dict[str, float]
    mass: float
    """The probability of every word that fits what was typed, listed or not."""
    personal: frozenset[str] = frozenset()
    """The folded words that owe more to the owner's text than to the shared model."""


class Suggestion(NamedTuple):
    word: str
    probability: float
    personal: bool


Source = Callable[[str, str], Candidates]
"""From the text before a word, and what has been typed of it."""


class Strip:
    """Chooses from a source's words, by their probability and by the keys that they would save."""

    def __init__(
        self, source: Source, allows: Callable[[str, str], bool] = lambda _word, _typed: True, *, patient: bool = False
    ) -> None:
        """A `patient` strip keeps a likely word that was typed past, since people don't look after every key."""
        self._source, self._allows, self._patient = source, allows, patient
        self._shown = lru_cache(maxsize=256)(self._choose)

    def show(self, text: str) -> list[Suggestion]:
        context, typed = split_last_word(text)
        return list(self._shown(context, typed)) if len(typed) <= LONGEST_WORD else []

    def source_changed(self) -> None:
        self._shown.cache_clear()

    def _choose(self, context: str, typed: str) -> tuple[Suggestion, ...]:
        passed = {shown.word for length in range(len(typed)) for shown in self._shown(context, typed[:length])}
        candidates = self._source(context, typed)
        suggestions = []
        for key, forms in by_folded_word(candidates.words).items():
            share = sum(forms.values()) / candidates.mass
            word = max(forms, key=forms.__getitem__)
            # Typing past a word says that it isn't the one, unless it is still likelier than all others together.
            typed_past = word in passed and word.startswith(typed)  # a correction may not have been noticed
            overlooked = self._patient and len(typed) >= _OVERLOOKED_LETTERS and share > _OVERLOOKED
            if typed and self._patient and share < _NEGLIGIBLE:
                continue
            if share > 0.5 or ((overlooked or not typed_past) and (word != typed or share > 0.25)):
                suggestions.append(Suggestion(word, min(share, 1.0), key in candidates.personal))

        def worth(suggestion: Suggestion) -> float:
            lacking = len(suggestion.word) - len(typed) if suggestion.word.startswith(typed) else len(typed)
            return suggestion.probability * (1.0 if suggestion.probability > 0.5 else _WORTH[min(lacking, 5)])

        allowed = (each for each in sorted(suggestions, key=worth, reverse=True) if self._allows(each.word, typed))
        best = islice(allowed, SLOTS)
        return tuple(sorted(best, key=lambda suggestion: -suggestion.probability))


def by_folded_word(words: dict[str, float]) -> defaultdict[str, dict[str, float]]:
    """Group the forms of each word, with their probabilities."""
    groups = defaultdict[str, dict[str, float]](dict)
    for word, probability in words.items():
        groups[folded(word)][word] = probability
    return groups
