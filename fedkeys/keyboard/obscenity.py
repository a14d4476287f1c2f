"""Slurs and obscenities in English."""

from functools import lru_cache

import pyobscenity

# Those that pyobscenity lacks.
_SLURS = "beaner coon darkie gook honkey jigaboo paki poof raghead shemale towelhead tranny wetback"


@lru_cache(maxsize=100_000)
def is_obscene(folded_word: str) -> bool:
    singular = folded_word.removesuffix("s").removesuffix("'")
    return singular in _SLURS.split() or bool(pyobscenity.check(folded_word))
