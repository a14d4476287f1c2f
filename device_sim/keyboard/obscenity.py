"""Slurs and obscenities, as the pyobscenity package knows them: in English, with their inflections."""

from functools import lru_cache

import pyobscenity


@lru_cache(maxsize=100_000)
def is_obscene(folded_word: str) -> bool:
    return bool(pyobscenity.check(folded_word))
