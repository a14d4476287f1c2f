"""Check a round's reports, and hand the changes of those that pass to the aggregator."""

import math
import re
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from fedkeys.algorithms.fedavg import WeightedMean
from fedkeys.algorithms.interface import Contribution, Update
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite, Report, shapes_in
from fedkeys.broker.protocol.transfers import decode_vector, encoded_size, norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.bounds import believed, most_chars, most_steps
from fedkeys.coordinator.plan import Plan
from fedkeys.models.weights import Array, Shapes, Weights, flatten, size_of, unflatten

# Extras are summed in the fixed point of the mean. This weight gives them eight more bits, as both ends keep totals.
_EXTRAS_WEIGHT = 256


def check_report(report: Report, invite: Invite, length: int) -> None:
    """Refuse a report for whatever can be known before a byte of the change is uploaded."""
    if report.base != invite.model.version:
        raise ProtocolError(Refusal.STALE, f"base must be {invite.model.version}")
    if report.transfer.encoding != invite.encoding:
        raise ProtocolError(Refusal.WRONG_TYPE, f"transfer.encoding must be {invite.encoding}")
    size = invite.scale.report_bytes(length) if invite.scale else encoded_size(length, invite.encoding)
    size += 4 * size_of(shapes_in(invite.extras))
    if report.transfer.size > limits.TRANSFER_BYTES:
        raise ProtocolError(Refusal.OVERSIZED, f"a transfer holds {limits.TRANSFER_BYTES} bytes at most")
    if report.transfer.size != size:
        raise ProtocolError(Refusal.WRONG_SHAPE, f"transfer.size must be {size}")
    if max(report.weight / invite.boost, report.scored, report.chars / invite.work.epochs) > limits.REPORT_WEIGHT:
        detail = f"weight / boost, scored and chars / epochs are {limits.REPORT_WEIGHT} at most"
        raise ProtocolError(Refusal.ABSURD_WEIGHT, detail)
    if report.correct > report.scored:
        raise ProtocolError(Refusal.MALFORMED, "correct is more than scored")


def within_work(report: Report, work: LocalWork) -> Report:
    """Cut a report's counts down to what the work that was asked for can come to."""
    # Whole messages are scored, so the last one may run past `max_scored`.
    scored = min(report.scored, 2 * work.max_scored) if work.max_scored else report.scored
    return replace(
        report,
        chars=min(report.chars, most_chars(work)),
        steps=min(report.steps, most_steps(work)),
        loss=min(report.loss, limits.REPORT_LOSS),
        scored=scored,
        correct=report.correct * scored // max(report.scored, 1),
    )


def unreadable_report(payload: bytes) -> int | None:
    """Give the assignment of what was meant as a report or its chunk: 0 if it names none, None for other messages."""
    header = payload[: limits.MESSAGE_BYTES].partition(b"\n")[0]
    if not re.search(rb'"type"\s*:\s*"(report|chunk|decline)"', header):  # it needn't be JSON: Python writes NaN
        return None
    number = re.search(rb'"(?:assignment|of)"\s*:\s*"?(\d{1,16})', header)
    return int(number[1]) if number else 0


class Reports:
    """The reports that one round has accepted: their aggregate, and their counts and scores."""

    def __init__(self, shapes: Shapes, plan: Plan) -> None:
        self.shapes, self.length, self._strategy = shapes, size_of(shapes), plan.strategy
        self._real = plan.timing.real
        self.phones: set[str] = set()
        self._max_weight = 1
        self._mean, self._extras = WeightedMean(self.length), WeightedMean(size_of(plan.strategy.extra_shapes))
        self._updates: list[Update] = []
        """Kept only for an aggregator other than the mean."""
        self.norms: list[float] = []
        self.weights: list[float] = []
        self._figures: dict[str, Report] = {}

    @property
    def chars(self) -> int:
        return sum(report.chars for report in self._figures.values())

    @property
    def train_loss(self) -> float | None:
        return self._weighted([(each.loss, each.chars) for each in self._figures.values()])

    @property
    def accuracy(self) -> float | None:
        return self._weighted([(each.correct / (each.scored or 1), each.scored) for each in self._figures.values()])

    @property
    def mean_steps(self) -> float:
        return sum(report.steps for report in self._figures.values()) / len(self.phones)

    def steps_by_phone(self, earlier: Mapping[str, float]) -> dict[str, float]:
        """Give each phone's steps, as far as they are known from this round and `earlier` ones."""
        return {phone: report.steps for phone, report in self._figures.items()}

    def add(self, phone: str, invite: Invite, report: Report, data: bytes, staleness: int) -> float | None:
        """Add a report and give its norm, or raise ProtocolError. A stale change is damped as in FedBuff."""
        end = encoded_size(self.length, invite.encoding)
        change = decode_vector(data[:end], self.length, invite.encoding)
        extras = decode_vector(data[end:], size_of(self._strategy.extra_shapes), Encoding.FP32)
        length = norm(change)
        if max(length, norm(extras)) > limits.REPORT_NORM:
            raise ProtocolError(Refusal.ABSURD_NORM, f"a change's or extras' norm is {limits.REPORT_NORM:g} at most")
        if weight := min(report.weight, invite.max_weight * invite.boost):
            scale = invite.max_norm / max(length, invite.max_norm) / (1 + staleness) ** 0.5
            contribution = Contribution(phone, weight, report.steps, report.loss, staleness)
            self._add_change(phone, self._strategy.weighting(contribution), change, scale, extras)
            self.norms.append(min(length, invite.max_norm))
            self.weights.append(weight / invite.boost)
        if len(extras):  # whatever the weight, since the phone's state moves on with every accepted report
            self._extras.add(extras, _EXTRAS_WEIGHT)
        self._figures[phone] = report
        self.phones.add(phone)
        self._max_weight = invite.max_weight
        return length

    def aggregate(self) -> Array | None:
        """Give the round's change, or None if no report had any weight."""
        if self._strategy.aggregate and self._updates:
            return flatten(self._strategy.aggregate(sorted(self._updates, key=lambda update: update.phone)))
        return self._mean.result()

    def extras(self) -> Weights:
        """Give the plain sum of the extras."""
        return unflatten((self._extras.total() / _EXTRAS_WEIGHT).astype(np.float32), self._strategy.extra_shapes)

    def total(self) -> NDArray[np.float64]:
        """Give the sum of the changes, to which no phone has added more than the norm that it was allowed."""
        assert not self._strategy.aggregate, "noise is calibrated to a sum"
        return self._mean.total() / self._max_weight

    def _add_change(self, phone: str, weight: float, change: Array, scale: float, extras: Array) -> None:
        if not self._strategy.aggregate:
            self._mean.add(change, weight, scale)
        elif weight:
            named = unflatten(change * np.float32(scale), self.shapes)
            self._updates.append(Update(phone, weight, named, unflatten(extras, self._strategy.extra_shapes)))

    def _weighted(self, figures: list[tuple[float, int]]) -> float | None:
        counts = [count for _, count in figures]
        weights = believed(counts) if self._real else counts
        total = math.fsum(value * weight for (value, _), weight in zip(figures, weights, strict=True))
        return total / sum(weights) if any(weights) else None
