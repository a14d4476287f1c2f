"""Bytes to text, however they were saved."""

import re
from itertools import islice

import chardet

from fedkeys.errors import InputError, named

# Dates, separators and plain words say nothing of a code page, and would outweigh the few words that do.
_TELLING_WORD = re.compile(rb"(?<!\S)[!-~\x1b]*+[^\s!-~\x1b]\S*")
_WEB = chardet.EncodingEra.MODERN_WEB


def encoding_of(data: bytes) -> str:
    sample = b" ".join(word[0] for word in islice(_TELLING_WORD.finditer(data), 100))
    return chardet.detect(sample, encoding_era=_WEB, prefer_superset=True, compat_names=False)["encoding"] or "utf-8"


def decode(data: bytes, encoding: str, errors: str = "replace") -> str:
    try:
        return data.decode(encoding, errors).lstrip("\ufeff").rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} isn't {encoding}. Give another {named('encoding')}, or none.") from error


def unix_lines(text: str) -> str:
    """End every line with a line feed alone."""
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
