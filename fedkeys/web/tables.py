"""The keyboard's rules and dictionary, written out for the page, so that neither is typed twice."""

import gzip
import hashlib
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import msgspec
import numpy as np
from platformdirs import user_cache_path

from fedkeys.files import locked, replacing
from fedkeys.keyboard import obscenity
from fedkeys.keyboard.dictionary import Tables
from fedkeys.keyboard.word_lists import cached_tables, trigrams
from fedkeys.web import followers
from fedkeys.web.site import PAGE

# JavaScript's \w and \d know only ASCII.
_CLASSES = {r"\w": r"\p{L}\p{N}_", r"\d": r"\p{Nd}"}
_PATTERN_PART = re.compile(r"\[(?:\\.|[^\]])+\]|\\.")


def page_tables(language: str, note: Callable[[str], None]) -> dict[str, bytes]:
    """Give the page's generated files by name, gzipped."""
    return {"keyboard/rules.js": gzip.compress(rules_module().encode()), "dictionary.json": _dictionary(language, note)}


def rules_module() -> str:
    """Write a module of the constants that the page names: `rules.strip.WORTH` is `_WORTH` in `strip.py`."""
    scripts = "".join(path.read_text("utf-8") for path in PAGE.rglob("*.js"))
    lines = []
    for module in sorted(set(re.findall(r"\brules\.(?!js\b)(\w+)", scripts))):
        package = "models" if module in ("slips", "words") else "keyboard"
        constants = {name.strip("_"): each for name, each in vars(import_module(f"fedkeys.{package}.{module}")).items()}
        fields = (f"{name}: {_literal(each)}" for name, each in constants.items() if name.isupper() and name in scripts)
        lines.append(f"{module}: {{{', '.join(fields)}}},")
    return "\n".join(["export const rules = {", *lines, "};"])


def _literal(value: object) -> str:
    if not isinstance(value, re.Pattern):
        return msgspec.json.encode(value).decode()
    source = _PATTERN_PART.sub(_with_unicode_classes, value.pattern)
    return f"new RegExp({_literal(source)}, {_literal('ui' if value.flags & re.IGNORECASE else 'u')})"


def _with_unicode_classes(found: re.Match[str]) -> str:
    part = found[0]
    if part == r"[^\W\d_]":
        return r"\p{L}"
    if part in _CLASSES:
        return f"[{_CLASSES[part]}]"
    return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), part)


def _dictionary(language: str, note: Callable[[str], None]) -> bytes:
    """Making it takes some seconds, so it is kept until its tables or its recipe change."""
    tables = cached_tables(language)
    sources = [Path(file).read_bytes() for file in (__file__, followers.__file__, obscenity.__file__)]
    recipe = hashlib.sha256(msgspec.msgpack.encode([tables, sources], order="deterministic")).hexdigest()[:16]
    cached = user_cache_path("fedkeys") / "pages" / f"{language}-{recipe}.json.gz"
    with locked(cached.parent, wait=True):
        if not cached.exists():
            note("Preparing the page's dictionary. This happens once, and takes up to a minute.")
            with replacing(cached) as file:
                file.write_bytes(gzip.compress(msgspec.json.encode(_fields(language, tables))))
    return cached.read_bytes()


def _fields(language: str, tables: Tables) -> dict[str, object]:
    words, frequencies = tables.words.split("\n"), np.frombuffer(tables.frequencies, np.float64)
    usual, rows = followers.likeliest(tables, trigrams() if language == "en" else None)
    return {
        "language": language,
        "words": words,
        "frequencies": followers.decibels(frequencies),
        "usual": followers.decibels(usual),
        "checked": list(tables.checked),
        "capitals": list(tables.capitals.values()),
        "obscene": list(filter(obscenity.is_obscene, words)),
        "rare": list(tables.rare),
        "rarities": followers.decibels(np.array([*tables.rare.values()])),
        "followers": rows,
        "emoji": list(tables.emoji.keywords),
        "fitting": tables.emoji.fitting,
    }
