"""How weights travel: a flat vector as little-endian bytes, cut into chunks that every broker carries."""

from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32  # several times as fast as zlib's, and every weight passes through it twice

from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.limits import CHUNK_BYTES, TRANSFER_BYTES
from fedkeys.broker.protocol.messages import Chunk, Encoding, Transfer

_BLOCK = 128
_LEVELS = 127


def encoded_size(length: int, encoding: Encoding) -> int:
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
    if not np.isfinite(vector).all():
        raise ProtocolError(Refusal.NOT_FINITE, "a value is NaN or infinite")
    return vector


def norm(vector: NDArray[np.float32]) -> float:
    """Give the Euclidean length, which is infinite where the squares overflow."""
    with np.errstate(over="ignore"):
        return float(np.sqrt(vector.dot(vector)))


def clipped(vector: NDArray[np.float32], max_norm: float) -> NDArray[np.float32]:
    length = norm(vector)
    return vector if length <= max_norm else vector * np.float32(max_norm / length)


def announce(data: bytes, encoding: Encoding) -> Transfer:
    """Describe bytes, so that their receiver can put the chunks together and check them."""
    return Transfer(encoding, len(data), crc32(data))


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


def cut(data: bytes, of: int, indices: Iterable[int] | None = None) -> list[Chunk]:
    """Cut bytes into chunks: all of them, or those that are asked for."""
    every = range(chunk_count(len(data)))
    wanted = every if indices is None else sorted({index for index in indices if index in every})
    return [Chunk(of, index, data[index * CHUNK_BYTES : (index + 1) * CHUNK_BYTES]) for index in wanted]


class Assembly(msgspec.Struct):
    """Puts a transfer's chunks together, in whatever order they come."""

    transfer: Transfer
    pieces: dict[int, bytes] = {}

    def __post_init__(self) -> None:
        if self.transfer.size > TRANSFER_BYTES:
            raise ProtocolError(Refusal.OVERSIZED)

    @property
    def missing(self) -> list[int]:
        return [index for index in range(chunk_count(self.transfer.size)) if index not in self.pieces]

    def add(self, chunk: Chunk) -> bytes | None:
        """Take a chunk, and give the whole once this one completes it."""
        expected = min(CHUNK_BYTES, self.transfer.size - chunk.index * CHUNK_BYTES)
        if expected <= 0 or len(chunk.data) != expected:
            reason = Refusal.TRUNCATED if len(chunk.data) < expected else Refusal.OVERSIZED
            raise ProtocolError(reason, f"chunk {chunk.index} must hold {max(expected, 0)} bytes")
        self.pieces[chunk.index] = chunk.data
        if len(self.pieces) < chunk_count(self.transfer.size):
            return None
        whole = b"".join(piece for _, piece in sorted(self.pieces.items()))
        if crc32(whole) != self.transfer.crc32:
            raise ProtocolError(Refusal.MALFORMED, "the checksum is wrong")
        return whole
