"""One open round: who was invited, what became of each, and the sum of what came."""

import math
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from fedkeys.broker import limits
from fedkeys.broker.errors import ProtocolError, Refusal
from fedkeys.broker.messages import Invite, Outcome, Report
from fedkeys.broker.tensors import clipped, decode_vector, norm
from fedkeys.coordinator.average import RunningAverage, Weighting
from fedkeys.coordinator.uploads import Uploads
from fedkeys.models.scores import Score


class Stage(Enum):
    INVITED = auto()
    WORKING = auto()
    UPLOADING = auto()
    ACCEPTED = auto()
    REJECTED = auto()
    DROPPED = auto()


UNSETTLED = (Stage.INVITED, Stage.WORKING, Stage.UPLOADING)


@dataclass
class Assignment:
    invite: Invite
    stage: Stage = Stage.INVITED
    refusal: Refusal | None = None

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.invite.assignment, self.refusal)


class Round:
    def __init__(
        self,
        assignments: dict[str, Assignment],
        wanted: int,
        now: float,
        deadline: float,
        length: int,
        uploads: Uploads,
    ) -> None:
        self.assignments, self.wanted, self.uploads = assignments, wanted, uploads
        self.opened, self.deadline = now, now + deadline
        self.length = length
        self.stages = Counter({Stage.INVITED: len(assignments)})
        self.broadcast = False
        self.broadcast_at = self.remind_at = math.inf
        self.average = RunningAverage(length)
        self.norms: list[float] = []
        self.weights: list[int] = []
        self.score = Score()
        self.chars = 0
        self._nats = 0.0

    @property
    def train_loss(self) -> float | None:
        return self._nats / self.chars if self.chars else None

    def is_over(self, now: float) -> bool:
        nobody_left = not any(self.stages[stage] for stage in UNSETTLED)
        return self.stages[Stage.ACCEPTED] >= self.wanted or nobody_left or now >= self.deadline

    def move(self, phone: str, stage: Stage, refusal: Refusal | None = None) -> None:
        assignment = self.assignments[phone]
        self.stages[assignment.stage] -= 1
        self.stages[stage] += 1
        assignment.stage, assignment.refusal = stage, refusal
        if stage not in UNSETTLED:
            self.uploads.forget(phone)

    def accept(self, phone: str, report: Report, data: bytes, weighting: Weighting) -> None:
        """Adds a report to the average, or raises ProtocolError and adds nothing."""
        invite = self.assignments[phone].invite
        change = decode_vector(data, self.length, invite.encoding)
        length = norm(change)
        if length > limits.REPORT_NORM:
            raise ProtocolError(Refusal.ABSURD_NORM)
        if examples := min(report.weight, invite.max_weight):
            self.average.add(clipped(change, invite.max_norm), weighting(examples, report.steps))
            self.norms.append(min(length, invite.max_norm))
            self.weights.append(examples)
        self.score += Score(report.scored, report.correct, report.bits)
        self.chars += report.chars
        self._nats += report.loss * report.chars
        self.move(phone, Stage.ACCEPTED)
