"""What a round's accepted reports add up to."""

import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Invite, Report
from fedkeys.broker.protocol.tensors import decode_vector, norm
from fedkeys.coordinator.algorithm.average import Contribution, RunningAverage, Weighting
from fedkeys.models.scores import Score
from fedkeys.models.weights import Array


class Harvest:
    def __init__(self, length: int, weighting: Weighting) -> None:
        self.length, self._weighting = length, weighting
        self.phones: set[str] = set()
        self._max_weight = 1
        self._average = RunningAverage(length)
        self.norms: list[float] = []
        self.weights: list[float] = []
        self.score = Score()
        self.chars = self.steps = 0
        self.nats = 0.0

    @property
    def train_loss(self) -> float | None:
        return self.nats / self.chars if self.chars else None

    def add(self, phone: str, invite: Invite, report: Report, data: bytes, staleness: int) -> None:
        """Or raises ProtocolError, and adds nothing. A stale change is damped as in FedBuff (Nguyen et al. 2022)."""
        change = decode_vector(data, self.length, invite.encoding)
        length = norm(change)
        if length > limits.REPORT_NORM:
            raise ProtocolError(Refusal.ABSURD_NORM)
        if weight := min(report.weight, invite.max_weight * invite.boost):
            scale = invite.max_norm / max(length, invite.max_norm) / (1 + staleness) ** 0.5
            contribution = Contribution(phone, weight, report.steps, report.loss, staleness)
            self._average.add(change, self._weighting(contribution), scale)
            self.norms.append(min(length, invite.max_norm))
            self.weights.append(weight / invite.boost)
        self.score += Score(report.scored, report.correct, report.bits)
        self.chars += report.chars
        self.steps += report.steps
        self.nats += report.loss * report.chars
        self.phones.add(phone)
        self._max_weight = invite.max_weight

    def mean(self) -> Array | None:
        return self._average.mean()

    def total(self) -> NDArray[np.float64]:
        """To which no phone has added more than the norm that it was allowed."""
        return self._average.total() / self._max_weight
