"""Bytes to text, however they were saved."""

import re

import chardet
from chardet import EncodingEra

from fedkeys.errors import InputError, named


def encoding_of(data: bytes) -> str:
    """Give chardet's guess. ASCII is called UTF-8, since the data may be only the beginning of a file."""
    guess = chardet.detect(data, max_bytes=len(data) + 1, encoding_era=EncodingEra.MODERN_WEB, compat_names=False)
    return (guess["encoding"] or "ascii").replace("ascii", "utf-8")


def decode(data: bytes, encoding: str, errors: str = "replace") -> str:
    try:
        return data.decode(encoding, errors).lstrip("\ufeff").rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} isn't {encoding}. Mend it, or give another {named('encoding')}.") from error


def unix_lines(text: str) -> str:
    """End every line with a line feed alone."""
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
