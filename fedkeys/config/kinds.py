"""The kinds of value that settings take. Each reads a flag's text, a TOML value and a Python value alike."""

import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

from fedkeys.importing import Recorded, is_import_name
from fedkeys.models.languages import LANGUAGES
from fedkeys.models.public_start import Start, named_start

T = TypeVar("T")
_RAY = r"ray(://(([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}|\[[0-9A-Fa-f:]+\]):[0-9]{1,5})?"


@dataclass(frozen=True)
class Kind:
    """Reads and checks the values of a setting, and says what it expects."""

    metavar: str
    expected: str
    read: Callable[[Any], Any]
    """Raises ValueError, TypeError or LookupError."""
    words: tuple[str, ...] = ()
    """The values that have names."""


def _if(condition: object, value: T) -> T:
    if not condition:
        raise ValueError
    return value


def whole(least: int, most: int = 1_000_000_000) -> Kind:
    def read(value: Any) -> int:
        number = int(_if(isinstance(value, str | Integral) and not isinstance(value, bool), value))
        return _if(least <= number <= most, number)

    return Kind("N", f"a whole number from {least} to {most:,}", read)


def whole_or_all() -> Kind:
    number = whole(1, 1_000_000)
    expected = f"{number.expected}, or all"
    return Kind("N|all", expected, lambda value: value if value == "all" else number.read(value), ("all",))


def whole_or_ray(most: int) -> Kind:
    number = whole(1, most)

    def read(value: Any) -> int | str:
        found = isinstance(value, str) and re.fullmatch(_RAY, value)
        if not found:
            return int(number.read(value))
        return _if(urlsplit(found[0]).port != 0, found[0])  # it raises on a port or an IPv6 address that can't be

    return Kind("N|ray|URL", f"{number.expected}, ray, or ray://HOST:PORT", read, ("ray",))


def real(least: float = 0, most: float = math.inf, *, above: bool = False, metavar: str = "X") -> Kind:
    def read(value: Any) -> float:
        number = float(_if(isinstance(value, str | Real) and not isinstance(value, bool), value))
        return _if(math.isfinite(number) and least <= number <= most and not (above and number == least), number)

    lower = f"above {least:g}" if above else f"of at least {least:g}"
    return Kind(metavar, f"a number {lower}" + (f" and at most {most:g}" if most < math.inf else ""), read)


def choice(*options: str) -> Kind:
    expected = f"{', '.join(options[:-1])} or {options[-1]}"
    return Kind("|".join(options), expected, lambda value: str(_if(value in options, value)), options)


def choice_or_code(*options: str) -> Kind:
    """Accept a built-in name, or a `module:name` to import. One that was read from a file stays marked as such."""
    expected = f"{', '.join(options)} or a MODULE:NAME of your own"
    return Kind("|".join([*options, "MODULE:NAME"]), expected, lambda value: _code(value, options), options)


def _code(value: Any, options: tuple[str, ...]) -> str:
    return value if isinstance(value, Recorded) else str(_if(value in options or is_import_name(value), value))


def text(metavar: str, pattern: str = r"[^\0]+", expected: str = "some text") -> Kind:
    return Kind(metavar, expected, lambda value: str(_if(re.fullmatch(pattern, os.fspath(value)), os.fspath(value))))


def encoding() -> Kind:
    expected = "the name of an encoding, such as utf-8 or cp1252"
    return Kind("NAME", expected, lambda value: str(_if("a".encode(value), value)))


def language() -> Kind:
    return replace(choice(*LANGUAGES, "none"), metavar="CODE|none")


def path(metavar: str) -> Kind:
    return Kind(metavar, "a path", lambda value: Path(text(metavar).read(value)).expanduser())


def switch() -> Kind:
    return Kind("", "true or false", lambda value: _if(isinstance(value, bool), value))


def name_or_path(metavar: str, *names: str) -> Kind:
    """Accept a name or a path. A path is made absolute, so that a stored run means the same from any folder."""

    def read(value: Any) -> str:
        return str(value) if value in names else os.path.abspath(os.path.expanduser(text("").read(value)))  # noqa: PTH100, PTH111

    return Kind(metavar, ", ".join([*names, "a path"]), read, names)


def start() -> Kind:
    """Accept `public`, `none` or a run's folder. A folder that has such a name wins."""
    folder, names = name_or_path("RUN").read, tuple(each.value for each in Start)
    return Kind("NAME|PATH", "public, none or a path", lambda value: named_start(value) or folder(value), names)
