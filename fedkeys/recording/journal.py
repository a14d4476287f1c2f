"""The parts of a checkpoint that have a row for each phone, stored by appending the rows that have changed.

A checkpoint records how much of each journal's file is its own, with that part's CRC-32. Those bytes reach the disk
before the checkpoint and never change, so whatever a kill leaves after them does no harm. A journal's newest bytes lie
in the checkpoint itself until there are enough to append, so a small fleet has no such files.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from fedkeys.coordinator.state import DamagedCheckpoint, JournalEnd

ROSTER, OFFLINE = "roster", "offline"
TAIL_BYTES = 128 * 1024
_ROWS_IN_A_BLOCK = 500
_LENGTH_BYTES = 4


class Table(Protocol):
    """Has a row for each of some phones, and knows which have changed since it was last stored."""

    changed: dict[str, Any]

    @property
    def size(self) -> int: ...
    def rows(self, *, changed_only: bool) -> Iterator[Sequence[Any]]: ...


class Journals:
    """Reads and writes the journals in a folder of checkpoints."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ends: dict[str, JournalEnd] = {}

    def go_back_to(self, ends: Mapping[str, JournalEnd]) -> None:
        """Go on from a checkpoint's journals, or raise DamagedCheckpoint or OSError if they aren't whole."""
        for name, end in ends.items():
            stored = self._stored(name, end)
            if (len(stored), crc32(stored)) != (end.length, end.crc32):
                raise DamagedCheckpoint
        self.ends = dict(ends)

    def read(self, name: str) -> Iterator[Sequence[Any]]:
        """Give a journal's rows, oldest first."""
        end = self.ends.get(name, JournalEnd())
        for rest in (memoryview(self._stored(name, end)), memoryview(end.tail)):
            while rest:
                stop = _LENGTH_BYTES + int.from_bytes(rest[:_LENGTH_BYTES])
                yield from msgspec.msgpack.decode(rest[_LENGTH_BYTES:stop])
                rest = rest[stop:]

    def write(self, name: str, table: Table) -> None:
        """Add a table's changed rows. If more than half the rows would then be outdated, begin a new file with all."""
        end = self.ends.get(name, JournalEnd())
        count = end.rows + len(table.changed)
        if compact := count > 2 * table.size:
            end, count = JournalEnd(end.generation + 1), table.size
        tail = b"".join([end.tail, *_blocks(table.rows(changed_only=not compact))])
        if len(tail) > TAIL_BYTES:
            self._append(self._path(name, end), end.length, tail)
            end, tail = replace(end, length=end.length + len(tail), crc32=crc32(tail, end.crc32)), b""
        self.ends[name] = replace(end, rows=count, tail=tail)
        table.changed.clear()

    def files(self) -> set[Path]:
        return {self._path(name, end) for name, end in self.ends.items()}

    def delete_outdated(self, kept: Collection[Path]) -> None:
        """Delete the files that are neither in use nor to be `kept` for an older checkpoint."""
        for path in set(self._folder.glob("*.journal")).difference(self.files(), kept):
            path.unlink()

    def _append(self, path: Path, length: int, data: bytes) -> None:
        path.touch(0o600)
        os.truncate(path, length)  # a killed run may have written more
        with path.open("ab") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def _stored(self, name: str, end: JournalEnd) -> bytes:
        if not end.length:
            return b""
        with self._path(name, end).open("rb") as file:
            return file.read(end.length)

    def _path(self, name: str, end: JournalEnd) -> Path:
        return self._folder / f"{name}-{end.generation}.journal"


def _blocks(rows: Iterator[Sequence[Any]]) -> Iterator[bytes]:
    """Encode rows as lists in MessagePack, each after its length."""
    while block := list(islice(rows, _ROWS_IN_A_BLOCK)):
        data = msgspec.msgpack.encode(block)
        yield len(data).to_bytes(_LENGTH_BYTES) + data
