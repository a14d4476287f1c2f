"""The files of a folder or a zip, as one sequence. Nothing is unpacked to disk."""

import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from fedkeys.errors import InputError, trying_to

GB = 10**9
FILE_BYTES, UNPACKED_BYTES = 1 * GB, 4 * GB
PACKING_RATIO, PACKING_RATIO_FROM_BYTES = 400, 50 * 10**6
ZIP_DEPTH = 3
ZIP_MARK = b"PK\x03\x04"
_LITTER = re.compile(r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype", "AndroidManifest.xml"}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


class TooMuch(InputError):
    """A limit on size was passed, so no more files are read."""


@dataclass(frozen=True)
class File:
    path: PurePosixPath
    """From the folder or zip that was named, in which a zip counts as a folder."""
    size: int
    opener: Callable[[], IO[bytes]]
    charge: Callable[[], None] = lambda: None
    """Counts it against the limit on unpacking. Pictures are never read, and cost nothing."""
    alone: bool = False
    """Whether it is the very file that was named."""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with explained(self.path), self.opener() as stream:
            yield stream

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(4096)

    def read(self) -> bytes:
        if self.size > FILE_BYTES:
            raise TooMuch(f"{self.path} is {self.size / GB:.1f} GB, and the limit is 1 GB. Split it up.")
        self.charge()
        with self.open() as stream:
            return stream.read(self.size)

    def crc32(self) -> int:
        """Take the checksum of its content, and of its name in a folder, which may be a person's."""
        checksum = zlib.crc32(b"" if self.alone else str(self.path).encode(errors="replace"))
        with self.open() as stream:
            while piece := stream.read(2**20):
                checksum = zlib.crc32(piece, checksum)
        return checksum


def file_at(path: Path, shown_as: PurePosixPath | None = None) -> File:
    """Describe a file on disk, or refuse a path that isn't one."""
    with explained(path):
        if not path.is_file():
            raise InputError(f"{path} isn't an ordinary file." if path.exists() else f"There is no file {path}.")
        name = shown_as or PurePosixPath(_name(path))
        return File(name, path.stat().st_size, lambda: path.open("rb"), alone=shown_as is None)


class Walk:
    """Files in order of name. Each can be read only until the next is asked for."""

    def __init__(self) -> None:
        self._unpacked = 0
        self._folders_seen: set[Path] = set()

    def files(self, root: Path, shown_as: PurePosixPath | None = None) -> Iterator[File]:
        """Yield every file at or under `root`, those inside zips included."""
        folder = shown_as or PurePosixPath()
        if not root.is_dir():
            yield from self._opened(file_at(root, shown_as), folder, 0)
        elif root.resolve() not in self._folders_seen:  # through a link
            self._folders_seen.add(root.resolve())
            with explained(root):
                entries = sorted(root.iterdir(), key=lambda entry: _natural(entry.name))
            for entry in entries:
                if (entry.is_dir() or entry.is_file()) and not _LITTER.fullmatch(entry.name):
                    yield from self.files(entry, folder / _name(entry))

    def _opened(self, file: File, folder: PurePosixPath, depth: int) -> Iterator[File]:
        if not file.head().startswith(ZIP_MARK):
            yield file
            return
        # Seeking back in a packed stream unpacks it again from its start, so an inner zip is held in memory.
        with explained(file.path), io.BytesIO(file.read()) if depth else file.opener() as stream:
            archive = ZipFile(stream)
            for member in archive.infolist():
                # Other methods can't be unpacked a bounded piece at a time.
                if member.flag_bits & _ENCRYPTED or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                    raise InputError(f"{file.path} has a password, or is packed by an unusual method. Unzip it first.")
            if _DOCUMENT_PARTS.intersection(archive.namelist()):
                charge = partial(self._charge, file.path, *archive.infolist())
                yield File(file.path, file.size, file.opener, charge, file.alone)
                return
            if depth == ZIP_DEPTH:
                raise TooMuch(f"{file.path} is a zip within {depth} others, past the limit on nesting. Unzip it.")
            for name, member in _members(archive):
                path = folder.joinpath(*name)
                inner = File(path, member.file_size, partial(archive.open, member), partial(self._charge, path, member))
                yield from self._opened(inner, path, depth + 1)

    def _charge(self, path: PurePosixPath, *members: ZipInfo) -> None:
        """Count a zip's members against the limits. zipfile stops at the declared size, so that can be trusted."""
        for member in members:
            self._unpacked += member.file_size
            if self._unpacked > UNPACKED_BYTES:
                raise TooMuch(f"With {path}, more than {UNPACKED_BYTES // GB} GB would be unpacked: the limit.")
            if member.file_size > max(PACKING_RATIO_FROM_BYTES, PACKING_RATIO * member.compress_size):
                raise TooMuch(f"{path} unpacks to over {PACKING_RATIO} times its size, the limit. No chat does.")


def _members(archive: ZipFile) -> list[tuple[list[str], ZipInfo]]:
    """Without the one folder that wraps them all, so that a zipped folder reads as the folder does."""
    members = []
    for member in sorted(archive.infolist(), key=lambda member: _natural(member.filename)):
        name = member.filename
        if not member.flag_bits & _UTF8_NAME:
            with suppress(UnicodeError):  # macOS writes UTF-8 and doesn't say so
                name = name.encode("cp437").decode()
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
        if parts and not name.endswith(("/", "\\")) and not any(map(_LITTER.fullmatch, parts)):
            members.append((parts, member))
    wrapped = len({parts[0] for parts, _ in members}) == 1 and all(len(parts) > 1 for parts, _ in members)
    return [(parts[wrapped:], member) for parts, member in members]


def _name(path: Path) -> str:
    """Whatever the locale, since it may be a person's."""
    return os.fsencode(path.name).decode(errors="backslashreplace")


def _natural(name: str) -> list[str]:
    """day2 comes before day10."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name).split("/")


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn a failure to read or unzip `path` into an InputError that names it."""
    try:
        with trying_to(f"read {path}"):
            yield
    except InputError:
        raise
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise InputError(f"Can't unzip {path}: it is damaged or cut short ({error}). Copy it again.") from error
