"""How weights travel: a flat vector as little-endian bytes, cut into chunks that every broker carries."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng  # several times as fast as zlib, and every weight passes through its CRC twice

from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.limits import CHUNK_BYTES, TRANSFER_BYTES
from fedkeys.broker.protocol.messages import Chunk, Encoding, Transfer

_BLOCK = 128
_LEVELS = 127
_ROOM_FOR_HEADERS = 65_536


def encoded_size(length: int, encoding: Encoding) -> int:
    """Give the bytes of a vector. An algorithm's own encoding may take up to an index and a float for each value."""
    if encoding is Encoding.OWN:
        return 8 * length + _ROOM_FOR_HEADERS
    return 4 * length if encoding is Encoding.FP32 else -(-length // _BLOCK) * (4 + _BLOCK)


def encode_vector(vector: NDArray[np.float32], encoding: Encoding, rng: np.random.Generator | None = None) -> bytes:
    """Encode a vector. Compact is a float32 scale a block, then a byte a weight; `rng` makes it unbiased."""
    if encoding is Encoding.FP32:
        return vector.astype("<f4").tobytes()
    blocks = np.pad(vector, (0, -len(vector) % _BLOCK)).reshape(-1, _BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / _LEVELS
    blocks /= np.maximum(scales, np.finfo(np.float32).tiny)
    levels = np.floor(blocks + 0.5).astype(np.int8) if rng is None else _rounded_at_random(blocks, rng)
    return bytes(scales.astype("<f4").tobytes() + levels.tobytes())


def _rounded_at_random(blocks: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.int8]:
    """Round in 256ths, since a random byte costs far less than a random float."""
    blocks *= 256
    fixed = np.rint(blocks, out=blocks).astype(np.int16)
    fixed += rng.bit_generator.random_raw(blocks.size // 8).view(np.uint8).reshape(blocks.shape)
    return (fixed >> 8).astype(np.int8)


def decode_vector(data: bytes, length: int, encoding: Encoding) -> NDArray[np.float32]:
    """Decode into a new vector, and refuse one with a value that isn't finite."""
    if len(data) != encoded_size(length, encoding):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    if encoding is Encoding.FP32:
        vector = np.frombuffer(data, "<f4").astype(np.float32)
    else:
        blocks = len(data) // (4 + _BLOCK)
        values = np.frombuffer(data, np.int8, offset=4 * blocks).reshape(blocks, _BLOCK)
        with np.errstate(all="ignore"):
            vector = (values * np.frombuffer(data, "<f4", blocks)[:, None]).ravel()[:length]
    return finite(vector)


def finite(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    if not np.isfinite(vector).all():
        raise ProtocolError(Refusal.NOT_FINITE, "a value is NaN or infinite")
    return vector


def encode_sparse(vector: NDArray[np.float32], encoding: Encoding, rng: np.random.Generator) -> bytes:
    """Encode a compressed bitmap of the values that aren't zero, and then those values."""
    held = vector != 0
    return bytes(zlib_ng.compress(np.packbits(held).tobytes())) + encode_vector(vector[held], encoding, rng)


def decode_sparse(data: bytes, length: int, encoding: Encoding) -> NDArray[np.float32]:
    """Decode into a whole vector, without ever unpacking more than its bitmap."""
    unpacker, size = zlib_ng.decompressobj(), -(-length // 8)
    try:
        bitmap = unpacker.decompress(data, size + 1)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ProtocolError(Refusal.MALFORMED, "the bitmap is no zlib stream") from error
    if len(bitmap) != size or not unpacker.eof:
        raise ProtocolError(Refusal.WRONG_SHAPE, f"the bitmap must unpack to {size} bytes")
    places = np.flatnonzero(np.unpackbits(np.frombuffer(bitmap, np.uint8), count=length))
    vector = np.zeros(length, np.float32)
    vector[places] = decode_vector(unpacker.unused_data, len(places), encoding)
    return vector


def norm(vector: NDArray[np.float32]) -> float:
    """Give the Euclidean length, which is infinite where the squares overflow."""
    with np.errstate(over="ignore"):
        return float(np.sqrt(vector.dot(vector)))


def clipped(vector: NDArray[np.float32], max_norm: float) -> NDArray[np.float32]:
    length = norm(vector)
    return vector if length <= max_norm else vector * np.float32(max_norm / length)


def announce(data: bytes, encoding: Encoding, frozen_size: int = 0) -> Transfer:
    """Describe bytes, so that their receiver can put the chunks together and check them."""
    return Transfer(encoding, len(data), zlib_ng.crc32(data), frozen_size, zlib_ng.crc32(data[:frozen_size]))


def chunk_count(size: int, frozen_size: int = 0) -> int:
    return math.ceil(frozen_size / CHUNK_BYTES) + math.ceil((size - frozen_size) / CHUNK_BYTES)


def _span(index: int, size: int, frozen_size: int) -> slice:
    """Find a chunk's bytes. Those after the frozen ones begin a new chunk."""
    after_frozen = index - chunk_count(frozen_size)
    if after_frozen < 0:
        return slice(index * CHUNK_BYTES, min((index + 1) * CHUNK_BYTES, frozen_size))
    start = frozen_size + after_frozen * CHUNK_BYTES
    return slice(start, min(start + CHUNK_BYTES, size))


def cut(data: bytes, of: int, indices: Iterable[int] | None = None, frozen_size: int = 0) -> list[Chunk]:
    """Cut bytes into chunks: those that are asked for, or else all but the frozen ones."""
    every = range(chunk_count(len(data), frozen_size))
    wanted = every[chunk_count(frozen_size) :] if indices is None else sorted(set(indices).intersection(every))
    return [Chunk(of, index, data[_span(index, len(data), frozen_size)]) for index in wanted]


class Assembly(msgspec.Struct):
    """Puts a transfer's chunks together, in whatever order they come."""

    transfer: Transfer
    pieces: dict[int, bytes] = {}

    def __post_init__(self) -> None:
        if self.transfer.size > TRANSFER_BYTES:
            raise ProtocolError(Refusal.OVERSIZED)

    @property
    def missing(self) -> list[int]:
        every = range(chunk_count(self.transfer.size, self.transfer.frozen_size))
        return [index for index in every if index not in self.pieces]

    def begin_with(self, frozen: bytes) -> bool:
        """Take the frozen bytes of an earlier model, and tell whether no others are needed."""
        same = (len(frozen), zlib_ng.crc32(frozen)) == (self.transfer.frozen_size, self.transfer.frozen_crc32)
        if same:
            self.pieces |= {chunk.index: chunk.data for chunk in cut(frozen, 0)}
        return same or not self.transfer.frozen_size

    def add(self, chunk: Chunk) -> bytes | None:
        """Take a chunk, and give the whole once this one completes it."""
        span = _span(chunk.index, self.transfer.size, self.transfer.frozen_size)
        expected = span.stop - span.start
        if expected <= 0 or len(chunk.data) != expected:
            reason = Refusal.TRUNCATED if len(chunk.data) < expected else Refusal.OVERSIZED
            raise ProtocolError(reason, f"chunk {chunk.index} must hold {max(expected, 0)} bytes")
        self.pieces[chunk.index] = chunk.data
        if self.missing:
            return None
        whole = b"".join(piece for _, piece in sorted(self.pieces.items()))
        if zlib_ng.crc32(whole) != self.transfer.crc32:
            raise ProtocolError(Refusal.MALFORMED, "the checksum is wrong")
        return whole
