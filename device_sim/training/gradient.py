"""Turn a network's gradient function into the ones that an algorithm's client update calls."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fedkeys.algorithms.checks import whole
from fedkeys.algorithms.interface import Batch
from fedkeys.errors import InputError
from fedkeys.models.symbols import SYMBOLS, Tokens, padded
from fedkeys.models.weights import Array, Shapes, Weights, size_of, unflatten

# A larger batch is worked through in pieces, so that B = all needs no more memory than B = 64.
_EXAMPLES_AT_ONCE = 64


class Gradient(Protocol):
    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        """Add `scale` times the gradient of the summed loss to `gradient`, and return the cross-entropy in nats."""


class KnownGradient:
    """The flat gradient of one batch's summed loss at one set of weights, and that loss, worked out beforehand."""

    def __init__(self, weights: Weights, batch: Batch, summed: Array, nats: float) -> None:
        self._weights, self.summed, self.nats = weights, summed, nats
        self._tokens = padded(batch) if batch else np.empty(0)  # a copy, since an algorithm may change its batches

    def is_of(self, weights: Weights, batch: Batch) -> bool:
        same_weights = (np.array_equal(weights[name], tensor) for name, tensor in self._weights.items())
        return np.array_equal(padded(batch), self._tokens) and all(same_weights)


class Gradients:
    """Gives the gradient or the loss of a batch, and keeps the mean loss of the gradients so far."""

    def __init__(self, add_gradient: Gradient, shapes: Shapes, known: KnownGradient | None = None) -> None:
        self._add_gradient, self._shapes, self._known = add_gradient, shapes, known
        self._nats, self.chars = 0.0, 0

    @property
    def mean_loss(self) -> float:
        return self._nats / max(self.chars, 1)

    def gradient(self, weights: Weights, batch: Batch) -> Weights:
        gradient, nats, chars = self._work_out(weights, batch)
        self._nats, self.chars = sum(nats, self._nats), self.chars + chars
        return gradient

    def loss(self, weights: Weights, batch: Batch) -> float:
        _, nats, chars = self._work_out(weights, batch)
        return sum(nats) / chars

    def _work_out(self, weights: Weights, batch: Batch) -> tuple[Weights, list[float], int]:
        weights, batch = self._checked_weights(weights), _checked_batch(batch)
        chars = sum(len(example) - 1 for example in batch)
        if self._known and self._known.is_of(weights, batch):
            return unflatten(self._known.summed * np.float32(1 / chars), self._shapes), [self._known.nats], chars
        gradient = unflatten(np.zeros(size_of(self._shapes), np.float32), self._shapes)
        pieces = (batch[first : first + _EXAMPLES_AT_ONCE] for first in range(0, len(batch), _EXAMPLES_AT_ONCE))
        return gradient, [self._add_gradient(weights, piece, 1 / chars, gradient) for piece in pieces], chars

    def _checked_weights(self, weights: Weights) -> Weights:
        """The native kernel trusts what it is given, and would read other memory."""
        given = whole(weights, self._shapes, "What a gradient is taken at")
        return {name: np.require(tensor, np.float32, "C") for name, tensor in given.items()}


def _checked_batch(batch: Batch) -> Batch:
    if len(batch) and all(isinstance(each, np.ndarray) and each.ndim == 1 and len(each) > 1 for each in batch):
        symbols = np.concatenate(batch)
        if symbols.dtype.kind in "iu" and symbols.min() >= 0 and symbols.max() < SYMBOLS - 1:
            return batch
    raise InputError("A batch must be a list of examples, as each of task.batches is: arrays of two symbols or more.")
