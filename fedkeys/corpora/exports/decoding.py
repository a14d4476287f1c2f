"""Bytes to text, however they were saved."""

import re

from fedkeys.errors import InputError

_BINARY_MARKS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"OggS\0", b"PK\x03\x04", b"{\\rtf")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19]")


def guess_encoding(data: bytes) -> str:
    """Name the encoding: UTF-8 if all but a few damaged bytes are that, and otherwise chardet's guess."""
    is_wide = b"\0" in data[:4096]  # UTF-16 of plain letters is valid UTF-8 too
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    if not is_wide and (not damaged or len(text) - len(text.encode("ascii", "ignore")) >= 3 * damaged):
        return "utf-8"
    import chardet

    # Dates, separators and plain words say nothing of a code page, and would outweigh the few words that do.
    sample = data if is_wide else b" ".join(word for word in data.split() if not word.isascii())
    era = chardet.EncodingEra.MODERN_WEB
    return chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)["encoding"] or "utf-8"


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """Return the text and its encoding. One that the user gave must fit every byte."""
    used = encoding or guess_encoding(data)
    try:
        return data.decode(used, "strict" if encoding else "replace").lstrip("\ufeff").rstrip("\0\x1a"), used
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} isn't {used}. Give another --encoding, or none for a guess.") from error


def peek(head: bytes, encoding: str | None = None) -> str | None:
    """Return roughly how a file begins, or None if it isn't text."""
    if head.startswith(_BINARY_MARKS):
        return None
    text = head.decode(guess_encoding(head) if b"\0" in head and not encoding else encoding or "utf-8", "replace")
    text = text.rstrip("\0")
    if (head and not text) or len(_CONTROL.findall(text)) > 2 + len(text) / 50:
        return None
    return text.lstrip("\ufeff \t\r\n")


def unix_lines(text: str) -> str:
    """End every line with a line feed alone."""
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
