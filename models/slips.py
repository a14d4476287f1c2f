"""What might have been meant, if one key was a slip: wrong, extra, missing, or swapped with the next."""

import math
from string import ascii_lowercase

import numpy as np

from fedkeys.models.inference import log_softmax
from fedkeys.models.reader import Reader
from fedkeys.models.symbols import PADDING, padded

# The chance of each particular slip.
_NEIGHBOUR = _SWAPPED = _MISSING = 2e-3
_EXTRA = 1e-3
_ANY_OTHER_KEY = 2e-4
LIKELIEST_SLIP = 2e-3

_LONGEST = 12
_PLACES_TRIED = 3
_LETTERS_TRIED = 3
_A = ord("a")


_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_PLACES = {key: (y, x + 0.5 * y) for y, row in enumerate(_ROWS) for x, key in enumerate(row)}
NEIGHBOURS = {a: {b for b in _PLACES if 0 < math.dist(_PLACES[a], _PLACES[b]) < 1.3} for a in _PLACES}
"""The keys around each letter, on a QWERTY keyboard."""
_WRONG_KEY = np.array(
    [
        [_NEIGHBOUR if b in NEIGHBOURS[a] else _ANY_OTHER_KEY * (a != b) for b in ascii_lowercase]
        for a in ascii_lowercase
    ]
)


def finger_slips(typed: str) -> set[str]:
    """The likelier slips, for lower-case text, without asking a network: a neighbour, an extra key, or a swap."""
    variants = set()
    for place, key in enumerate(typed):
        before, after = typed[:place], typed[place + 1 :]
        variants |= {before + letter + after for letter in NEIGHBOURS.get(key, ())}
        if after:
            variants |= {before + after, before + after[0] + key + after[1:]}
    return variants


def meant_instead(reader: Reader, context: bytes, typed: str) -> dict[str, float]:
    """Beginnings one slip from `typed`, with the probability that each was meant and came out as it did."""
    if not (2 <= len(typed) <= _LONGEST and typed.isascii()):  # nobody types an accent by accident
        return {}
    chances = _one_slip_away(reader, context, typed)
    start = reader.after(context)
    tokens = padded([np.frombuffer(variant.encode(), np.uint8).astype(np.int64) for variant in chances])
    logits, _ = reader.model.run(tokens[:-1], start.state.repeat(len(chances), axis=0))
    later = np.take_along_axis(log_softmax(logits), tokens[1:, :, None], axis=2)[..., 0]
    probabilities = start.next_symbol[tokens[0]] * np.exp((later * (tokens[1:] != PADDING)).sum(axis=0, dtype=float))
    return {variant: chance * p for (variant, chance), p in zip(chances.items(), probabilities.tolist(), strict=True)}


def _one_slip_away(reader: Reader, context: bytes, typed: str) -> dict[str, float]:
    positions = [reader.after(context + typed[:length].encode()) for length in range(len(typed) + 1)]

    def surprise(place: int) -> float:
        return positions[place].log_probability - positions[min(place + 2, len(typed))].log_probability

    chances = {typed[:i] + typed[i + 1] + typed[i] + typed[i + 2 :]: _SWAPPED for i in range(len(typed) - 1)}
    for place in sorted({0, *sorted(range(len(typed)), key=surprise)[-_PLACES_TRIED:]}):
        before, key, after = typed[:place], typed[place], typed[place + 1 :]
        first = ord("A") if key.isupper() else _A
        expected = positions[place].next_symbol[first : first + 26]
        wrong_key = _WRONG_KEY[ord(key.lower()) - _A] if key.isalpha() else np.full(26, _ANY_OTHER_KEY)
        for letter in np.argsort(-expected * wrong_key)[:_LETTERS_TRIED].tolist():
            chances[before + chr(first + letter) + after] = float(wrong_key[letter])
        for letter in np.argsort(-expected)[:2].tolist():
            chances[before + chr(first + letter) + key + after] = _MISSING
        if after:
            chances[before + after] = _EXTRA
    chances.pop(typed, None)
    return chances
