"""Cut a model or a report into pieces that every broker carries, and join them in any order."""

from collections.abc import Iterable

import msgspec
from zlib_ng.zlib_ng import crc32  # several times as fast as zlib's, and every weight passes through it twice

from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.limits import CHUNK_BYTES, TRANSFER_BYTES
from fedkeys.broker.protocol.messages import Chunk, Encoding, Transfer


def announce(data: bytes, encoding: Encoding) -> Transfer:
    return Transfer(encoding, len(data), crc32(data))


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


def cut(data: bytes, of: int, indices: Iterable[int] | None = None) -> list[Chunk]:
    every = range(chunk_count(len(data)))
    wanted = every if indices is None else sorted({index for index in indices if index in every})
    return [Chunk(of, index, data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]) for index in wanted]


class Assembly(msgspec.Struct):
    transfer: Transfer
    pieces: dict[int, bytes] = {}

    def __post_init__(self) -> None:
        if self.transfer.size > TRANSFER_BYTES:
            raise ProtocolError(Refusal.OVERSIZED)

    @property
    def missing(self) -> list[int]:
        return [index for index in range(chunk_count(self.transfer.size)) if index not in self.pieces]

    def add(self, chunk: Chunk) -> bytes | None:
        """The whole, once this chunk completes it."""
        expected = min(CHUNK_BYTES, self.transfer.size - chunk.index * CHUNK_BYTES)
        if expected <= 0 or len(chunk.data) > expected:
            raise ProtocolError(Refusal.OVERSIZED)
        if len(chunk.data) < expected:
            raise ProtocolError(Refusal.TRUNCATED)
        self.pieces[chunk.index] = chunk.data
        if len(self.pieces) < chunk_count(self.transfer.size):
            return None
        whole = b"".join(piece for _, piece in sorted(self.pieces.items()))
        if crc32(whole) != self.transfer.crc32:
            raise ProtocolError(Refusal.MALFORMED, "the checksum is wrong")
        return whole
