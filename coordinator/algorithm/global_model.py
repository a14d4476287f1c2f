"""The shared model: how it is offered to phones, and how a round's average moves it."""

from dataclasses import dataclass

import numpy as np

from fedkeys.broker.protocol.chunks import announce
from fedkeys.broker.protocol.messages import Encoding, ModelRef, Tensor
from fedkeys.broker.protocol.tensors import encode_vector
from fedkeys.coordinator.plan import Algorithm
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.errors import Diverged
from fedkeys.models.weights import Array, Weights, flatten, is_inner_matrix, shapes_of, unflatten

# No working network has such a weight, and its products would overflow on the phones.
_LARGEST_WEIGHT = 1e6


@dataclass(frozen=True)
class Offer:
    ref: ModelRef
    data: bytes

    @classmethod
    def of(cls, weights: Weights, version: int, encoding: Encoding) -> "Offer":
        tensors = tuple(Tensor(name, values.shape) for name, values in weights.items())
        data = encode_vector(flatten(weights), encoding)
        return cls(ModelRef(version, tensors, announce(data, encoding)), data)


def take_step(state: CoordinatorState, change: Array, algorithm: Algorithm) -> None:
    """Leaves the state as it was if the step would spoil the model."""
    number = state.rounds + 1
    with np.errstate(all="ignore"):
        named = unflatten(change, shapes_of(state.weights))
        direction, memory = algorithm.server_step(named, state.memory, state.steps + 1)
        rate = algorithm.server_lr(number)
        weights = {}
        for name, old in state.weights.items():
            kept = 1 - rate * algorithm.weight_decay if is_inner_matrix(old) else 1
            weights[name] = np.array(kept * old + rate * direction[name], np.float32)
        memory = {name: np.asarray(value, np.float32) for name, value in memory.items()}  # as a checkpoint has it
    if not all(np.abs(tensor).max() < _LARGEST_WEIGHT for tensor in weights.values()):
        raise Diverged(
            f"The server's step in round {number} turned the weights NaN or huge, so it was not applied. "
            "The likely cause is too high a --server-lr."
        )
    state.weights, state.memory, state.steps = weights, memory, state.steps + 1
    if algorithm.averaging:
        share, before = np.float32(1 / max(1, algorithm.averaging * state.steps)), state.model
        state.average = {name: np.asarray(old + share * (weights[name] - old)) for name, old in before.items()}
