"""A flat vector of weights as raw little-endian bytes."""

import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding

_BLOCK = 128
_LEVELS = 127


def encoded_size(length: int, encoding: Encoding) -> int:
    return 4 * length if encoding is Encoding.FP32 else -(-length // _BLOCK) * (4 + _BLOCK)


def encode_vector(vector: NDArray[np.float32], encoding: Encoding, rng: np.random.Generator | None = None) -> bytes:
    """Compact is a float32 scale for each block, then a byte a weight. With `rng`, rounding is unbiased."""
    if encoding is Encoding.FP32:
        return vector.astype("<f4").tobytes()
    blocks = np.pad(vector, (0, -len(vector) % _BLOCK)).reshape(-1, _BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / _LEVELS
    blocks /= np.maximum(scales, np.finfo(np.float32).tiny)
    blocks += 0.5 if rng is None else rng.random(blocks.shape, np.float32)
    return bytes(scales.astype("<f4").tobytes() + np.floor(blocks).clip(-_LEVELS, _LEVELS).astype(np.int8).tobytes())


def decode_vector(data: bytes, length: int, encoding: Encoding) -> NDArray[np.float32]:
    """A vector of the receiver's own, with every value finite."""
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
        raise ProtocolError(Refusal.NOT_FINITE)
    return vector


def norm(vector: NDArray[np.float32]) -> float:
    """Infinite where the squares overflow."""
    with np.errstate(over="ignore"):
        return float(np.sqrt(vector.dot(vector)))


def clipped(vector: NDArray[np.float32], max_norm: float) -> NDArray[np.float32]:
    length = norm(vector)
    return vector if length <= max_norm else vector * np.float32(max_norm / length)
