"""The parts that make up an algorithm, and what each is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from fedkeys.broker.protocol.work import LocalWork
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Array, Weights


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """All that the coordinator knows about a phone."""

    phone: str
    invited: int
    reported: int
    passes: float
    """About how many times it has been asked to train on its whole text."""
    text_size: int = 0
    """Its training characters, to the nearest power of two; 0 if it didn't say."""
    loss: float | None = None
    """In nats, in its last accepted report. None before the first, and where reports are masked."""


class Selection(Protocol):
    def __call__(self, candidates: Sequence[Candidate], count: int, rng: np.random.Generator, /) -> Sequence[Candidate]:
        """Choose up to `count` of the candidates, which come sorted by name."""


@dataclass(frozen=True)
class LocalTask:
    """What a phone trains with. Weights, gradients and changes are flat vectors."""

    model: Array
    batches: Sequence[Sequence[Tokens]]
    gradient: Callable[[Array, Sequence[Tokens]], Array]
    """Gives, as a new array, the gradient of a batch's mean loss at some weights."""
    work: LocalWork


ClientUpdate = Callable[[LocalTask], Array]
"""Trains on a phone, and gives the change to send."""


class Contribution(msgspec.Struct, frozen=True):
    """What the coordinator knows of a report that it has accepted."""

    phone: str
    weight: float
    """As the phone gave it, within the invitation's bounds."""
    steps: int
    loss: float
    staleness: int
    """Rounds that have closed since the phone got its model."""


Weighting = Callable[[Contribution], float]


class Update(NamedTuple):
    """One phone's change, as an aggregator gets it."""

    phone: str
    change: Array
    weight: float
    scale: float = 1.0
    """What to multiply the change by: less than 1 where it is too long, or stale."""


class Aggregator(Protocol):
    """Combines one round's updates, which come in any order."""

    def add(self, update: Update) -> None:
        """Take an update, or raise ProtocolError and take nothing of it."""

    def result(self) -> Array | None:
        """Give the round's change, or None to leave the model as it is."""


class ServerStep(Protocol):
    def __call__(self, change: Weights, memory: Weights, step: int, /) -> tuple[Weights, Weights]:
        """Give the direction to move the model in, and the new memory. Steps count from 1; memory starts empty."""


@dataclass(frozen=True)
class Algorithm:
    """What `--algorithm` chooses. Its defaults name its selection and its server step, so flags can overrule them."""

    defaults: Mapping[str, Any]
    client_update: ClientUpdate
    aggregator: Callable[[int], Aggregator]
    """Makes one for a round, from the number of weights."""
