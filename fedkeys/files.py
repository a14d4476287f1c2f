"""Reading and writing small files."""

import codecs
from pathlib import Path

from fedkeys.errors import InputError


def read_text(path: Path) -> str:
    """A small text file, as editors on any system save it."""
    try:
        raw = path.read_bytes()
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} isn't UTF-8 text. Save it as UTF-8.") from error
