"""The shared model: how it is offered to phones, and how a round's average moves it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedkeys.algorithms.interface import RoundResult
from fedkeys.broker.protocol.messages import Encoding, ModelRef, tensors_of
from fedkeys.broker.protocol.transfers import announce, encode_vector
from fedkeys.coordinator.plan import Plan, Strategy
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.errors import Diverged
from fedkeys.models.weights import Array, Weights, flatten, is_inner_matrix, read_only, shapes_of, size_of, unflatten

# No working network has such a weight, and its products would overflow on the phones.
_LARGEST_WEIGHT = 1e6


@dataclass(frozen=True)
class EncodedModel:
    ref: ModelRef
    data: bytes

    @classmethod
    def of(
        cls,
        weights: Weights,
        version: int,
        encoding: Encoding,
        broadcast: Weights | None = None,
        network: str | None = None,
    ) -> "EncodedModel":
        """Encode a model, and after it the algorithm's broadcast."""
        broadcast = broadcast or {}
        data = encode_vector(flatten(weights), encoding) + encode_vector(flatten(broadcast), Encoding.FP32)
        tensors, further = (tensors_of(shapes_of(arrays)) for arrays in (weights, broadcast))
        return cls(ModelRef(version, tensors, announce(data, encoding), further, network), data)

    @classmethod
    def to_train(cls, state: CoordinatorState, plan: Plan) -> "EncodedModel":
        """Encode what the next round's phones download."""
        return cls.of(state.weights, state.rounds, plan.encoding, state.broadcast, plan.own_network)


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
            f"The likely cause is too high a {named('server_lr')}."
        )
    state.weights, state.memory, state.steps = weights, memory, state.steps + 1
    if strategy.averaging:
        share, before = np.float32(1 / max(1, strategy.averaging * state.steps)), state.model
        state.average = {name: np.asarray(old + share * (weights[name] - old)) for name, old in before.items()}


def renew_broadcast(state: CoordinatorState, plan: Plan, change: Array | None, extras: Weights, reports: int) -> None:
    """Have the algorithm make its next broadcast, after a round that accepted some reports."""
    if plan.strategy.broadcast and reports:
        shapes = shapes_of(state.weights)
        result = RoundResult(
            model=read_only(state.weights),
            change=unflatten(np.zeros(size_of(shapes), np.float32) if change is None else change, shapes),
            extras=extras,
            broadcast=state.broadcast,
            reports=reports,
            phones=plan.fleet_size or state.roster.size - state.roster.unable,
        )
        state.broadcast = plan.strategy.broadcast(result)


def rate_schedule(rate: float, rounds: int, decay: float) -> Callable[[int], float]:
    """Make a steady rate that falls in a line towards zero over the last `decay` share of the rounds."""
    return lambda number: rate * min(1.0, (rounds - number + 1) / max(decay * rounds, 1.0))
