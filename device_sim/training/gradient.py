"""Give an algorithm's client update the gradients of a network, and run it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fedkeys.algorithms import ALGORITHMS
from fedkeys.algorithms.fedprox import with_proximal_term
from fedkeys.algorithms.interface import LocalTask
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.device_sim.training.batches import Batches
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Array, Weights, flatten, shapes_of, unflatten

# A larger batch is worked through in pieces, so that B = all needs no more memory than B = 64.
_EXAMPLES_AT_ONCE = 64


class Gradient(Protocol):
    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        """Add `scale` times the gradient of the summed loss to `gradient`, and return that loss in nats."""


@np.errstate(all="ignore")  # the caller looks for divergence in the result
def train_locally(
    add_gradient: Gradient, model: Weights, batches: Batches, work: LocalWork, algorithm: str = "fedavg"
) -> tuple[Array, float]:
    """Run the client update of the named algorithm. Return its change of the weights, and the mean loss in nats."""
    shapes, nats = shapes_of(model), 0.0

    def gradient(weights: Array, batch: Sequence[Tokens]) -> Array:
        nonlocal nats
        result, scale = np.zeros_like(weights), 1 / sum(len(example) - 1 for example in batch)
        named_weights, named_result = unflatten(weights, shapes), unflatten(result, shapes)
        for first in range(0, len(batch), _EXAMPLES_AT_ONCE):
            nats += add_gradient(named_weights, batch[first : first + _EXAMPLES_AT_ONCE], scale, named_result)
        return result

    task = LocalTask(flatten(model), batches.steps, gradient, work)
    change = ALGORITHMS[algorithm].client_update(with_proximal_term(task) if work.proximal else task)
    return change, nats / max(batches.chars, 1)
