"""The shared model: how it is offered to phones, and how a round's average moves it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedkeys.broker.protocol.messages import Encoding, ModelRef, Tensor
from fedkeys.broker.protocol.transfers import announce, encode_vector
from fedkeys.coordinator.plan import Strategy
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.errors import Diverged
from fedkeys.models.weights import Array, Weights, flatten, is_inner_matrix, shapes_of, unflatten

# No working network has such a weight, and its products would overflow on the phones.
_LARGEST_WEIGHT = 1e6


@dataclass(frozen=True)
class EncodedModel:
    ref: ModelRef
    data: bytes

    @classmethod
    def of(cls, weights: Weights, version: int, encoding: Encoding) -> "EncodedModel":
        tensors = tuple(Tensor(name, values.shape) for name, values in weights.items())
        data = encode_vector(flatten(weights), encoding)
        return cls(ModelRef(version, tensors, announce(data, encoding)), data)


def take_step(state: CoordinatorState, change: Array, strategy: Strategy) -> None:
    """Move the model by the server's step. If that would ruin it, raise Diverged and change nothing."""
    number = state.rounds + 1
    with np.errstate(all="ignore"):
        named = unflatten(change, shapes_of(state.weights))
        direction, memory = strategy.server_step(named, state.memory, state.steps + 1)
        rate = strategy.server_lr(number)
        weights = {}
        for name, old in state.weights.items():
            kept = 1 - rate * strategy.weight_decay if is_inner_matrix(old) else 1
            weights[name] = np.array(kept * old + rate * direction[name], np.float32)
        memory = {name: np.asarray(value, np.float32) for name, value in memory.items()}  # as a checkpoint has it
    if not all(np.abs(tensor).max() < _LARGEST_WEIGHT for tensor in weights.values()):
        raise Diverged(
            f"The server's step in round {number} turned the weights NaN or huge, so it was not applied. "
            "The likely cause is too high a --server-lr."
        )
    state.weights, state.memory, state.steps = weights, memory, state.steps + 1
    if strategy.averaging:
        share, before = np.float32(1 / max(1, strategy.averaging * state.steps)), state.model
        state.average = {name: np.asarray(old + share * (weights[name] - old)) for name, old in before.items()}


def rate_schedule(rate: float, rounds: int, decay: float) -> Callable[[int], float]:
    """Make a steady rate that falls in a line towards zero over the last `decay` share of the rounds."""
    return lambda number: rate * min(1.0, (rounds - number + 1) / max(decay * rounds, 1.0))
