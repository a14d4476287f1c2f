"""Turn a network's gradient function into the ones that an algorithm's client update calls."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from fedkeys.algorithms.interface import Batch
from fedkeys.errors import InputError
from fedkeys.models.symbols import SYMBOLS, Tokens
from fedkeys.models.weights import Shapes, Weights, size_of, unflatten

# A larger batch is worked through in pieces, so that B = all needs no more memory than B = 64.
_EXAMPLES_AT_ONCE = 64


class Gradient(Protocol):
    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        """Add `scale` times the gradient of the summed loss to `gradient`, and return that loss in nats."""


class Gradients:
    """Gives the gradient or the loss of a batch, and keeps the mean loss of the gradients so far."""

    def __init__(self, add_gradient: Gradient, shapes: Shapes) -> None:
        self._add_gradient, self._shapes = add_gradient, shapes
        self._nats, self._chars = 0.0, 0

    @property
    def mean_loss(self) -> float:
        return self._nats / max(self._chars, 1)

    def gradient(self, weights: Weights, batch: Batch) -> Weights:
        gradient, nats, chars = self._work_out(weights, batch)
        self._nats, self._chars = sum(nats, self._nats), self._chars + chars
        return gradient

    def loss(self, weights: Weights, batch: Batch) -> float:
        _, nats, chars = self._work_out(weights, batch)
        return sum(nats) / chars

    def _work_out(self, weights: Weights, batch: Batch) -> tuple[Weights, list[float], int]:
        weights, batch = self._checked_weights(weights), _checked_batch(batch)
        gradient = unflatten(np.zeros(size_of(self._shapes), np.float32), self._shapes)
        chars = sum(len(example) - 1 for example in batch)
        pieces = (batch[first : first + _EXAMPLES_AT_ONCE] for first in range(0, len(batch), _EXAMPLES_AT_ONCE))
        return gradient, [self._add_gradient(weights, piece, 1 / chars, gradient) for piece in pieces], chars

    def _checked_weights(self, weights: Weights) -> Weights:
        """The native kernel trusts what it is given, and would read other memory."""
        for name, shape in self._shapes.items():
            if not (isinstance(weights, Mapping) and name in weights and np.shape(weights[name]) == shape):
                raise InputError(f"A gradient needs all the model's tensors, and got no {name} of shape {shape}.")
        return {name: np.require(weights[name], np.float32, "C") for name in self._shapes}


def _checked_batch(batch: Batch) -> Batch:
    if len(batch) and all(isinstance(each, np.ndarray) and each.ndim == 1 and len(each) > 1 for each in batch):
        symbols = np.concatenate(batch)
        if symbols.dtype.kind in "iu" and symbols.min() >= 0 and symbols.max() < SYMBOLS - 1:
            return batch
    raise InputError("A batch must be a list of examples, as each of task.batches is: arrays of two symbols or more.")
