"""Check a round's reports, and hand the changes of those that pass to the aggregator."""

import re

import numpy as np
from numpy.typing import NDArray

from fedkeys.algorithms.fedavg import WeightedMean
from fedkeys.algorithms.interface import Contribution, Update
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Invite, Report
from fedkeys.broker.protocol.transfers import decode_vector, encoded_size, norm
from fedkeys.coordinator.plan import Strategy
from fedkeys.models.scores import Score
from fedkeys.models.weights import Array


def check_report(report: Report, invite: Invite, length: int) -> None:
    """Refuse a report for whatever can be known before a byte of the change is uploaded."""
    if report.base != invite.model.version:
        raise ProtocolError(Refusal.STALE, f"base must be {invite.model.version}")
    if report.transfer.encoding != invite.encoding:
        raise ProtocolError(Refusal.WRONG_TYPE, f"transfer.encoding must be {invite.encoding}")
    size = invite.scale.report_bytes(length) if invite.scale else encoded_size(length, invite.encoding)
    if report.transfer.size > limits.TRANSFER_BYTES:
        raise ProtocolError(Refusal.OVERSIZED, f"a transfer holds {limits.TRANSFER_BYTES} bytes at most")
    if report.transfer.size != size:
        raise ProtocolError(Refusal.WRONG_SHAPE, f"transfer.size must be {size}")
    if max(report.weight / invite.boost, report.scored, report.chars / invite.work.epochs) > limits.REPORT_WEIGHT:
        detail = f"weight / boost, scored and chars / epochs are {limits.REPORT_WEIGHT} at most"
        raise ProtocolError(Refusal.ABSURD_WEIGHT, detail)
    if report.correct > report.scored:
        raise ProtocolError(Refusal.MALFORMED, "correct is more than scored")


def unreadable_report(payload: bytes) -> int | None:
    """Give the assignment of what was meant as a report or its chunk: 0 if it names none, None for other messages."""
    header = payload[: limits.MESSAGE_BYTES].partition(b"\n")[0]
    if not re.search(rb'"type"\s*:\s*"(report|chunk|decline)"', header):  # it needn't be JSON: Python writes NaN
        return None
    number = re.search(rb'"(?:assignment|of)"\s*:\s*"?(\d{1,16})', header)
    return int(number[1]) if number else 0


class Reports:
    """The reports that one round has accepted: their aggregate, and their counts and scores."""

    def __init__(self, length: int, strategy: Strategy) -> None:
        self.length, self._weighting = length, strategy.weighting
        self.phones: set[str] = set()
        self._max_weight = 1
        self._aggregator = strategy.aggregator(length)
        self.norms: list[float] = []
        self.weights: list[float] = []
        self.score = Score()
        self.chars = self.steps = 0
        self.nats = 0.0

    @property
    def train_loss(self) -> float | None:
        return self.nats / self.chars if self.chars else None

    def add(self, phone: str, invite: Invite, report: Report, data: bytes, staleness: int) -> float | None:
        """Add a report and give its norm, or raise ProtocolError. A stale change is damped as in FedBuff."""
        change = decode_vector(data, self.length, invite.encoding)
        length = norm(change)
        if length > limits.REPORT_NORM:
            raise ProtocolError(Refusal.ABSURD_NORM, f"a change's norm is {limits.REPORT_NORM:g} at most")
        if weight := min(report.weight, invite.max_weight * invite.boost):
            scale = invite.max_norm / max(length, invite.max_norm) / (1 + staleness) ** 0.5
            contribution = Contribution(phone, weight, report.steps, report.loss, staleness)
            self._aggregator.add(Update(phone, change, self._weighting(contribution), scale))
            self.norms.append(min(length, invite.max_norm))
            self.weights.append(weight / invite.boost)
        self.score += Score(report.scored, report.correct, report.bits)
        self.chars += report.chars
        self.steps += report.steps
        self.nats += report.loss * report.chars
        self.phones.add(phone)
        self._max_weight = invite.max_weight
        return length

    def aggregate(self) -> Array | None:
        return self._aggregator.result()

    def total(self) -> NDArray[np.float64]:
        """Give the sum of the changes, to which no phone has added more than the norm that it was allowed."""
        assert isinstance(self._aggregator, WeightedMean), "noise is calibrated to a sum"
        return self._aggregator.total() / self._max_weight
