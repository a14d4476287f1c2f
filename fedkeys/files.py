"""Read a small text file, make text safe to show, replace a file atomically, and lock a folder."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fedkeys.errors import InputError, trying_to

LOCK = ".fedkeys.lock"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape control codes, so that they are shown and never obeyed."""
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text)


def read_text(path: Path) -> str:
    """Read a small text file, as editors on any system save it."""
    with trying_to(f"read {path}"):
        raw = path.read_bytes()
    try:
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} isn't UTF-8 text. Save it as UTF-8.") from error


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Give a file to write, which then takes the place of `path`, whole or not at all. Hold the folder's lock."""
    unfinished = path.with_name(".fedkeys.unfinished")
    try:
        unfinished.unlink(missing_ok=True)
        unfinished.touch(mode)
        yield unfinished
        with unfinished.open("ab") as file:
            os.fsync(file.fileno())
        unfinished.replace(path)
        sync_folder(path.parent)
    finally:
        unfinished.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Bring a folder's names to the disk, or a power cut could undo a replacement. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def locked(folder: Path, *, wait: bool = False) -> AbstractContextManager[object]:
    """Become a folder's only writer, until the end of the `with` block. The folder is made if need be."""
    with trying_to(f"write in {folder}"), suppress(Timeout):
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / LOCK, timeout=-1 if wait else 0).acquire()
    raise InputError(f"Another fedkeys is writing to {folder}. Wait for it, or stop it.")
