"""`tuned` at about two bits a weight: each entry of a change travels as a small whole number of steps.

An entry's step is the typical size of its row times that of its column, so that weak directions survive, which Muon
needs. As in QSGD (Alistarh et al., NeurIPS 2017), smaller numbers get shorter codes. Rounding is to the nearest.

The bytes are a signed one for the scale of each tensor's rows and then its columns, and then all the entries' codes.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fedkeys.algorithms import tuned
from fedkeys.algorithms.interface import Algorithm
from fedkeys.models.weights import Array, Shapes, Weights, size_of, unflatten

# A scale travels as a byte n, which stands for 2^(n / this).
_PER_OCTAVE = 4


def encode(change: Weights, rng: np.random.Generator) -> bytes:
    scales, multiples = [], []
    for tensor in change.values():
        matrix = tensor.reshape(_as_matrix(tensor.shape))
        for axis in (1, 0):
            typical = np.sqrt(np.square(matrix).mean(axis, keepdims=True))
            exponents = np.rint(_PER_OCTAVE * np.log2(typical + 1e-30)).clip(-128, 127).astype(np.int8)
            matrix = matrix / _scale(exponents)
            scales.append(exponents.tobytes())
        multiples.append(np.rint(matrix).astype(np.int32).ravel())
    return b"".join(scales) + _unary(np.concatenate(multiples))


def decode(data: bytes, shapes: Shapes) -> Weights:
    sides = [side for shape in shapes.values() for side in _as_matrix(shape)]
    scales = iter(np.split(_scale(np.frombuffer(data, np.int8, sum(sides))), np.cumsum(sides)))
    multiples = _from_unary(data[sum(sides) :], size_of(shapes))
    return {
        name: tensor * np.outer(next(scales), next(scales)).reshape(tensor.shape)
        for name, tensor in unflatten(multiples, shapes).items()
    }


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.prod(shape[:1]), math.prod(shape[1:])


def _scale(exponents: NDArray[np.int8]) -> Array:
    return np.asarray(np.exp2(exponents / _PER_OCTAVE), np.float32)


def _unary(multiples: NDArray[np.int32]) -> bytes:
    """Write 0, -1, 1, -2, 2 and so on as the bits 1, 01, 001, 0001, 00001 and so on."""
    ends = np.cumsum(2 * np.abs(multiples) + (multiples >= 0))
    bits = np.zeros(ends[-1], bool)
    bits[ends - 1] = True
    return np.packbits(bits).tobytes()


def _from_unary(data: bytes, count: int) -> Array:
    bits = np.unpackbits(np.frombuffer(data, np.uint8)).view(bool)
    if np.count_nonzero(bits) != count:
        raise ValueError(f"there must be {count} codes")
    lengths = np.diff(np.flatnonzero(bits), prepend=-1).astype(np.int32)
    signs = 2 * (lengths & 1) - 1
    return np.asarray(signs * (lengths >> 1), np.float32)


ALGORITHM = Algorithm(encode=encode, decode=decode, defaults=tuned.DEFAULTS)
