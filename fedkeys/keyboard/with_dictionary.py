"""Put a dictionary beside a model of words: it adds the words that the model lacks, and removes those it invents."""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache, partial

from fedkeys.keyboard.dictionary import Dictionary, Entry
from fedkeys.keyboard.typos import MISSING_MARK
from fedkeys.models.slips import LIKELIEST_SLIP, finger_slips
from fedkeys.models.word_search import Completions, WordModel
from fedkeys.models.words import capitalised, cased_like, folded, in_lower_case, opens_sentence

# Chosen on the tuning slice. A word's score is (model + _WEIGHT * dictionary) ** _SHARPNESS * lift ** _LIFT.
_WEIGHT, _SHARPNESS, _LIFT = 0.4, 0.65, 0.42
_UNLISTED = 0.3
# A word that no list has is the fleet's own if the model is this sure of it, in nats a letter. Else it is invented.
_FLEET_WORD_SURPRISE = 1.3
_WORDS = 10
# With less probability than this, what was typed may be a slip.
_UNLIKELY, _TELLING_LETTERS = 2e-5, 3


class WithDictionary:
    """A `WordModel` made of another and a dictionary. Without the other, it is the dictionary alone."""

    def __init__(self, model: WordModel | None, dictionary: Dictionary) -> None:
        self._model, self._dictionary = model, dictionary
        self._key = partial(folded, language=dictionary.language)
        self._found = lru_cache(maxsize=512)(self._find)

    def completions(self, context: str, typed: str, *, slips: bool = True) -> Completions:
        return self._found(context, typed, slips)

    def probabilities(self, context: str, words: Sequence[str]) -> list[float]:
        entries = self._dictionary.entries(context, map(self._key, words))
        known = self._asked(context, words)
        listed = (entries.get(self._key(word), Entry(0.0, 1.0)) for word in words)
        return [_mixed(own, entry) * entry.lift**_LIFT for own, entry in zip(known, listed, strict=True)]

    def _find(self, context: str, typed: str, slips: bool) -> Completions:
        key = self._key(typed)
        own, own_mass = self._model.completions(context, typed, slips=False) if self._model else ({}, 0.0)
        entries, listed_mass = self._dictionary.completions(context, key, _WORDS)
        found = {self._key(word) for word in own}
        added = [form for word in entries if word not in found for form in self._forms(word, context, typed)]
        entries |= self._dictionary.entries(context, found - entries.keys())
        own = own | dict(zip(added, self._asked(context, added), strict=True))

        mixed, scores = {}, {}
        for word, probability in own.items():
            if entry := entries.get(self._key(word)):
                mixed[word] = _mixed(probability, entry)
                scores[word] = mixed[word] ** _SHARPNESS * entry.lift**_LIFT
            elif probability > math.exp(-_FLEET_WORD_SURPRISE * (len(word.encode()) + 1)):
                mixed[word] = _mixed(probability, Entry(0.0, 1.0))
                scores[word] = mixed[word] ** _SHARPNESS * _UNLISTED
        scores = _one_form_each(scores)
        mass = _mixed(own_mass, Entry(listed_mass, 1.0))
        scale = min(mass, sum(mixed[word] for word in scores)) / (sum(scores.values()) or 1)
        words = {self._with_capitals(word, typed): score * scale for word, score in scores.items()}
        if slips:
            meant = self._meant_instead(context, typed, unlikely=mass < _UNLIKELY or listed_mass < _UNLIKELY / 10)
            words, mass = meant | words, mass + sum(meant.values())
        return Completions(words, mass)

    def _asked(self, context: str, words: Sequence[str]) -> list[float]:
        return self._model.probabilities(context, words) if self._model else [0.0] * len(words)

    def _meant_instead(self, context: str, typed: str, *, unlikely: bool) -> dict[str, float]:
        """Words that don't begin with `typed`, with the probability that each was meant and came out so."""
        key, dictionary = self._key(typed), self._dictionary
        chances = {word: MISSING_MARK for word in dictionary.with_apostrophe(key) if dictionary.is_checked(word)}
        if unlikely and len(key) >= _TELLING_LETTERS:
            begun = (word for variant in sorted(finger_slips(key)) for word in dictionary.commonest(variant, 2))
            # The rest of such a word is yet to be typed, and a typo is likelier to be noticed at its end.
            chances |= dict.fromkeys(begun, LIKELIEST_SLIP / 5) | dictionary.near(key)
        chances = {word: chance for word, chance in chances.items() if not word.startswith(key)}
        return weighed(self, dictionary, context, typed, chances)

    def _forms(self, word: str, context: str, typed: str) -> list[str]:
        forms, language = self._dictionary.forms(word), self._dictionary.language
        if not typed:
            return [capitalised(form, language) for form in forms] if opens_sentence(context) else forms
        # The model is asked about the word as it was begun, since it would have to read any other from its start.
        begun = in_lower_case(typed, language).replace("’", "'")
        fitting = [form for form in forms if form.lower().startswith(begun)] or forms
        return [typed + cased_like(typed, form, language)[len(typed) :] for form in fitting]

    def _with_capitals(self, word: str, typed: str) -> str:
        """A name gets its capital even where it was begun without one."""
        form = cased_like(typed, self._dictionary.forms(self._key(word))[0])
        return form if typed.islower() and not form.islower() else word


def weighed(
    model: WordModel, dictionary: Dictionary, context: str, typed: str, chances: dict[str, float]
) -> dict[str, float]:
    """Multiply the chance that each listed word comes out as `typed` by its probability. Only the best are kept."""
    if not chances:
        return {}
    entries = dictionary.entries(context, chances)
    best = heapq.nlargest(_WORDS // 2 + 1, entries, key=lambda word: entries[word].probability * chances[word])
    forms = {cased_like(typed, form, dictionary.language): word for word in best for form in dictionary.forms(word)}
    probabilities = zip(forms, model.probabilities(context, list(forms)), strict=True)
    return _one_form_each({form: probability * chances[forms[form]] for form, probability in probabilities})


def _mixed(own: float, entry: Entry) -> float:
    return (own + _WEIGHT * entry.probability) / (1 + _WEIGHT)


def _one_form_each(scores: dict[str, float]) -> dict[str, float]:
    """The dictionary's probability is that of all a word's forms, so it must count once."""
    best = {folded(word): word for word in sorted(scores, key=scores.__getitem__)}
    return {word: scores[word] for word in best.values()}
