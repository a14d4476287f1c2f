"""The counts and scores in a round's reports, cut down to what the work that was asked for can come to."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import replace

from fedkeys.broker.masking.encoding import Tallies
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Report
from fedkeys.broker.protocol.work import LocalWork

Believed = Callable[[Sequence[int]], Sequence[int]]


@dataclass(frozen=True)
class Figures:
    chars: int = 0
    train_loss: float | None = None
    accuracy: float | None = None
    steps: Mapping[str, float] = field(default_factory=dict)
    """By phone."""
    pooled: bool = False
    """Each phone is given the mean steps, since masks hide its own."""

    @classmethod
    def of(cls, reports: Mapping[str, Report], believed: Believed) -> Self:
        """Sum up reports that came in the open."""

        def mean(values: list[float], counts: list[int]) -> float | None:
            weights = believed(counts)
            total = math.fsum(value * weight for value, weight in zip(values, weights, strict=True))
            return total / sum(weights) if any(weights) else None

        every = reports.values()
        chars, scored = [each.chars for each in every], [each.scored for each in every]
        loss = mean([each.loss for each in every], chars)
        accuracy = mean([each.correct / (each.scored or 1) for each in every], scored)
        return cls(sum(chars), loss, accuracy, {phone: report.steps for phone, report in reports.items()})

    @classmethod
    def of_masked(cls, tallies: Tallies, phones: Set[str], work: LocalWork) -> Self:
        """Read the tallies of an unmasked sum."""
        chars = min(tallies.chars, len(phones) * _most_chars(work))
        loss = min(tallies.nats / tallies.chars, limits.REPORT_LOSS) if tallies.chars else None
        accuracy = tallies.correct / tallies.scored if tallies.scored else None
        steps = {phone: min(tallies.steps / len(phones), _most_steps(work)) for phone in phones}
        possible = tallies.steps <= chars  # a step takes a character at least
        return cls(chars, loss, accuracy, steps if possible else {}, pooled=True)

    @property
    def mean_steps(self) -> float:
        steps = list(self.steps.values())
        return steps[0] if self.pooled else sum(steps) / len(steps)


def within_work(report: Report, work: LocalWork) -> Report:
    """Cut down the counts of one report."""
    # Whole messages are scored, so the last one may run past `max_scored`.
    scored = min(report.scored, 2 * work.max_scored) if work.max_scored else report.scored
    return replace(
        report,
        chars=min(report.chars, _most_chars(work)),
        steps=min(report.steps, _most_steps(work)),
        loss=min(report.loss, limits.REPORT_LOSS),
        scored=scored,
        correct=report.correct * scored // max(report.scored, 1),
    )


def _most_chars(work: LocalWork) -> int:
    text = work.max_examples * work.window if work.max_examples and not work.seconds else limits.REPORT_WEIGHT
    return work.epochs * min(text, limits.REPORT_WEIGHT)


def _most_steps(work: LocalWork) -> int:
    if work.seconds or (work.batch_size and not work.max_examples):
        return _most_chars(work)
    batches = math.ceil((work.max_examples or 1) / work.batch_size) if work.batch_size else 1
    return work.epochs * batches
