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

from fedkeys.corpora.exports import limits
from fedkeys.corpora.exports.limits import GB, TooMuch
from fedkeys.errors import InputError, trying_to

ZIP_MARK = b"PK\x03\x04"
_EMPTY_ZIP_MARK = b"PK\x05\x06"
_HEAD_BYTES = 4096
_LITTER = re.compile(r"\..*|~\$.*|__MACOSX|Thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)
_DOCUMENT_PARTS = {"[Content_Types].xml", "mimetype", "AndroidManifest.xml"}
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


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

    def head(self) -> bytes:
        """Read the first few thousand bytes."""
        with explained(self.path), self.opener() as stream:
            return stream.read(_HEAD_BYTES)

    def crc32(self) -> int:
        """Take the checksum of its content, and of its name in a folder, which may be a person's."""
        checksum = zlib.crc32(b"" if self.alone else str(self.path).encode(errors="replace"))
        with explained(self.path), self.opener() as stream:
            while piece := stream.read(2**20):
                checksum = zlib.crc32(piece, checksum)
        return checksum

    @contextmanager
    def open(self, limit: int) -> Iterator[IO[bytes]]:
        """Open the file, unless it is larger than `limit` bytes."""
        if self.size > limit:
            raise TooMuch(f"{self.path} is {self.size / GB:.1f} GB, and the limit is {limit // GB} GB. Split it up.")
        self.charge()
        with explained(self.path), self.opener() as stream:
            yield stream

    def read(self) -> bytes:
        """Read the whole file, within the limit on size."""
        with self.open(limits.FILE_BYTES) as stream:
            return stream.read(self.size)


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
        self._files, self._unpacked = 0, 0
        self._folders_seen: set[Path] = set()

    def files(self, root: Path) -> Iterator[File]:
        """Yield every file at or under `root`, those inside zips included."""
        if root.is_dir():
            return self._folder(root, PurePosixPath())
        return self._opened(file_at(root), PurePosixPath(), 0)

    def charge(self, member: ZipInfo, path: PurePosixPath) -> None:
        """Count a zip's member against the limits. zipfile stops at the declared size, so that can be trusted."""
        self._unpacked += member.file_size
        if self._unpacked > limits.UNPACKED_BYTES:
            raise TooMuch(f"With {path}, more than {limits.UNPACKED_BYTES // GB} GB would be unpacked: the limit.")
        if member.file_size > max(limits.PACKING_RATIO_FROM_BYTES, limits.PACKING_RATIO * member.compress_size):
            raise TooMuch(f"{path} unpacks to over {limits.PACKING_RATIO} times its size, the limit. No chat does.")

    def _folder(self, folder: Path, path: PurePosixPath) -> Iterator[File]:
        if len(path.parts) > limits.FOLDER_DEPTH:
            raise TooMuch(f"{path} is more than {limits.FOLDER_DEPTH} folders deep, which is the limit.")
        if folder.resolve() in self._folders_seen:  # through a link
            return
        self._folders_seen.add(folder.resolve())
        with explained(folder):
            entries = sorted(folder.iterdir(), key=lambda entry: _natural(entry.name))
        for entry in entries:
            if _LITTER.fullmatch(entry.name):
                continue
            if entry.is_dir():
                yield from self._folder(entry, path / _name(entry))
            elif entry.is_file():
                yield from self._opened(file_at(entry, path / _name(entry)), path / _name(entry), 0)

    def _opened(self, file: File, folder: PurePosixPath, depth: int) -> Iterator[File]:
        self._files += 1
        if self._files > limits.FILES:
            raise TooMuch(f"There are more than {limits.FILES:,} files, which is the limit.")
        if not file.head().startswith((ZIP_MARK, _EMPTY_ZIP_MARK)):
            yield file
            return
        # Seeking back in a packed stream unpacks it again from its start, so an inner zip is held in memory.
        with explained(file.path), io.BytesIO(file.read()) if depth else file.opener() as stream:
            archive = ZipFile(stream)
            if not _DOCUMENT_PARTS.isdisjoint(archive.namelist()):
                yield file
                return
            if depth == limits.ZIP_DEPTH:
                raise TooMuch(f"{file.path} is a zip within {depth} others, past the limit on nesting. Unzip it.")
            for name, member in _members(archive):
                path = folder.joinpath(*name)
                opener = partial(open_member, archive, member)
                inner = File(path, member.file_size, opener, partial(self.charge, member, path))
                yield from self._opened(inner, path, depth + 1)


def open_member(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    """Open a zip's member, unless it has a password or an unusual compression."""
    if member.flag_bits & _ENCRYPTED:
        raise InputError(f"{member.filename} is in a zip with a password. Unzip it first.")
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others can't be unpacked a bounded piece at a time
        raise InputError(f"{member.filename} is packed by an unusual method. Unzip it first.")
    return archive.open(member)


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
    try:
        return os.fsencode(path.name).decode()
    except UnicodeError:
        return os.fsencode(path.name).decode("cp1252", "replace")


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
