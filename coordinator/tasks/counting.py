"""The server's half of a counting task. Reports travel as shares of the task's bound, and all weigh the same."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fedkeys.aggregators.interface import Terms, Total
from fedkeys.algorithms.checks import checked_arrays, checked_shapes
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.coordinator.trust import Trust
from fedkeys.errors import InputError
from fedkeys.models.weights import Weights, read_only, unflatten
from fedkeys.tasks.interface import Task

# A simulated phone takes as long to count as to train on this.
_WORK = LocalWork(max_examples=1)


@dataclass(frozen=True)
class Counting:
    task: Task
    name: str

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.name,)

    def first_arrays(self, seed: int) -> Weights:
        return _checked("A Task's start", self.task.start)

    def offer(self, weights: Weights, version: int, broadcast: Weights) -> Offer:
        return Offer.of(weights, version, Encoding.FP32, broadcast, network=self.name)

    def terms(self, state: CoordinatorState) -> Terms:
        shapes = checked_shapes("report_shapes", self.task.shapes_for(read_only(state.weights)), beside={})
        if not shapes:
            raise InputError("report_shapes must name one array at least.")
        return Terms(shapes, _WORK, max_norm=1.0, max_weight=1)

    def personalise(self, invite: Invite, phone: str, state: CoordinatorState, trust: Trust) -> Invite:
        return replace(invite, algorithm=self.name)

    def apply(self, state: CoordinatorState, total: Total, figures: Figures | None, phones: int) -> None:
        summed = unflatten((total.change * self.task.bound).astype(np.float32), self.terms(state).shapes)
        given = self.task.apply(read_only(state.weights), summed, total.noise * self.task.bound)
        state.weights = _checked("apply", given)
        state.steps += 1


def _checked(part: str, given: object) -> Weights:
    if not (arrays := checked_arrays(part, given, beside={})):
        raise InputError(f"{part} must give one array or number at least.")
    return arrays
