"""How a word comes out wrong: the chance of each slip of the finger or of spelling, and seeded typos to test with."""

import unicodedata
from collections.abc import Iterable
from functools import cache
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from fedkeys.models.slips import NEIGHBOURS

# The chance of each particular slip, at each letter.
_NEIGHBOUR, _SOUNDS_ALIKE, _ANY_OTHER_KEY = 3e-3, 1.5e-3, 5e-5
_MISSING, _MISSING_TWIN = 5e-3, 2e-2
_DOUBLED, _EXTRA_NEIGHBOUR, _ANY_EXTRA = 6e-3, 1e-3, 1e-4
_SWAPPED = 8e-3
MISSING_SPACE = 3e-3
MISSING_MARK = 0.04
"""An apostrophe or an accent."""

_ALIKE = ("aeiouy", "cks", "sz", "gj", "mn", "fv", "dt")


def typo_chance(meant: str, typed: str, slips: int = 2, before: str = "") -> float:
    """The chance that `meant` comes out as `typed`, by its likeliest way with so many slips at most."""
    if meant == typed:
        return 1.0
    same, shorter = 0, min(len(meant), len(typed))
    while same < shorter and meant[same] == typed[same]:
        same += 1
    before, meant, typed = meant[same - 1] if same else before, meant[same:], typed[same:]
    letter, key = meant[:1], typed[:1]
    if letter == "'" and (chance := typo_chance(meant[1:], typed, slips, before)):
        return MISSING_MARK * chance
    if letter > "z" and _base(letter) == key:
        return MISSING_MARK * typo_chance(meant[1:], typed[1:], slips, key)
    if not slips:
        return 0.0
    best = 0.0
    if letter:
        best = (_MISSING_TWIN if letter == before else _MISSING) * typo_chance(meant[1:], typed, slips - 1, letter)
    if key and (rest := typo_chance(meant, typed[1:], slips - 1, key)):
        brushed = key in NEIGHBOURS.get(before, ()) or key in NEIGHBOURS.get(letter, ()) or key == "e"  # truely
        best = max(best, rest * (_DOUBLED if key == before else _EXTRA_NEIGHBOUR if brushed else _ANY_EXTRA))
    if letter and key and (rest := typo_chance(meant[1:], typed[1:], slips - 1, key)):
        best = max(best, rest * _wrong_key(letter, key))
    if meant[1:2] and meant[:2] == typed[1::-1]:
        best = max(best, _SWAPPED * typo_chance(meant[2:], typed[2:], slips - 1, letter))
    return best


@cache
def _wrong_key(letter: str, key: str) -> float:
    if key in NEIGHBOURS.get(letter, ()):
        return _NEIGHBOUR
    return _SOUNDS_ALIKE if any(_base(letter) in each and _base(key) in each for each in _ALIKE) else _ANY_OTHER_KEY


@cache
def _base(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def one_edit_away(typed: str) -> set[str]:
    """Every string that one missing, extra, wrong or swapped letter turns into `typed`."""
    letters, found = {*ascii_lowercase, *typed}, set()
    for place in range(len(typed) + 1):
        before, after = typed[:place], typed[place:]
        found |= {before + letter + rest for letter in letters for rest in (after, after[1:])}
        found |= {before + after[1:], before + after[1::-1] + after[2:]}
    return found - {typed}


def letter_bags(words: Iterable[str]) -> NDArray[np.uint64]:
    """Each word's letters as bits: one for a letter's first time, one for its second. An edit changes two at most."""
    bags = []
    for word in words:
        bag = 0
        for letter in word:
            bit = _bit(letter)
            bag |= bit << 32 if bag & bit else bit
        bags.append(bag)
    return np.array(bags, np.uint64)


@cache
def _bit(letter: str) -> int:
    return 0 if letter == "'" else 1 << ord(_base(letter)) % 32


def mistyped(word: str, draw: np.random.Generator) -> str:
    """The word with one slip, at any letter: a neighbouring key, or a missing, extra or swapped one."""
    place = int(draw.integers(len(word)))
    before, letter, after = word[:place], word[place], word[place + 1 :]
    near = str(draw.choice(sorted(NEIGHBOURS.get(letter.lower(), ())) or [letter]))
    slips = [
        before + (near.upper() if letter.isupper() else near) + after,
        before + after,
        before + letter + (near if draw.random() < 0.5 else letter.lower()) + after,
        before + after[:1] + letter + after[1:],
    ]
    return str(draw.choice([each for each in slips if each != word]))
