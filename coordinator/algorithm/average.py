"""The weighted average of a round's reports, as one running sum."""

from collections.abc import Callable

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.models.weights import Array

_SCALE = 2.0**24
_CAPACITY = 2.0**62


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


def as_reported(contribution: Contribution) -> float:
    return contribution.weight


class RunningAverage:
    """Sums in fixed point, where the order of the terms doesn't matter."""

    def __init__(self, length: int) -> None:
        self._sum = np.zeros(length, np.int64)
        self._weight = 0
        self._largest_possible = 0.0

    def add(self, change: Array, weight: float, scale: float = 1.0) -> None:
        whole_weight = round(weight * _SCALE)
        largest = self._largest_possible + max(float(change.max()), -float(change.min())) * whole_weight
        if largest >= _CAPACITY:
            raise ProtocolError(Refusal.ABSURD_WEIGHT)
        term = change * np.float32(scale * whole_weight)
        np.add(self._sum, np.rint(term, out=term), out=self._sum, dtype=np.int64, casting="unsafe")
        self._weight += whole_weight
        self._largest_possible = largest

    def total(self) -> NDArray[np.float64]:
        return self._sum / _SCALE

    def mean(self) -> Array | None:
        """None if nothing of any weight was added."""
        return (self._sum / float(self._weight)).astype(np.float32) if self._weight else None
