"""Slurs and obscenities in English. pyobscenity knows their inflections, and glin-profanity knows more slurs."""

import json
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path

import pyobscenity


@cache
def _listed() -> frozenset[str]:
    listing = distribution("glin-profanity").locate_file("glin_profanity/data/dictionaries/english.json")
    return frozenset(json.loads(Path(str(listing)).read_bytes())["words"])


@lru_cache(maxsize=100_000)
def is_obscene(folded_word: str) -> bool:
    singular = folded_word.removesuffix("s").removesuffix("'")
    return folded_word in _listed() or singular in _listed() or bool(pyobscenity.check(folded_word))
