"""A phone's local work: plain SGD from the model that it received."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fedkeys.broker.protocol.tensors import norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.device_sim.training.batches import Batches
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Array, Weights, flatten, shapes_of, unflatten

# A larger batch is worked through in pieces, so that B = all needs no more memory than B = 64.
_EXAMPLES_AT_ONCE = 64


class Gradient(Protocol):
    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        """Returns the summed loss in nats, and adds `scale` times its gradient to `gradient`."""


@np.errstate(all="ignore")  # the caller looks for divergence in the result
def descend(add_gradient: Gradient, model: Weights, batches: Batches, work: LocalWork) -> tuple[Array, float]:
    """The change of the weights, and the mean loss in nats."""
    start, shapes = flatten(model), shapes_of(model)
    weights, gradient, nats = start.copy(), np.empty_like(start), 0.0
    named_weights, named_gradient = unflatten(weights, shapes), unflatten(gradient, shapes)
    for examples in batches.steps:
        gradient.fill(0)
        scale = 1 / sum(len(example) - 1 for example in examples)
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            nats += add_gradient(named_weights, examples[first : first + _EXAMPLES_AT_ONCE], scale, named_gradient)
        if work.proximal:
            gradient += work.proximal * (weights - start)
        gradient *= work.learning_rate * (work.clip / max(norm(gradient), work.clip) if work.clip else 1)
        weights -= gradient
    weights -= start
    return weights, nats / max(batches.chars, 1)
