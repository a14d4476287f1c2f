"""Limit the harm of one report: by its norm and its weight, and by how far its counts are believed."""

import math
from collections.abc import Mapping, Sequence
from statistics import median, median_low

import msgspec

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.work import LocalWork

_NORM_HEADROOM = 1.2
_WEIGHT_HEADROOM = 2
# Keeps a round of empty or frozen reports from shutting all later ones out.
_LEAST_NORM = 1e-3
_LEAST_WEIGHT = 100
# With fewer, one phone could move the median as far as it liked.
FEWEST_FOR_A_MEDIAN = 3
_STEPS_HEADROOM = 4
_PHONES_REMEMBERED = 25
_COUNT_HEADROOM = 10
_ALWAYS_BELIEVED = 1_000


class Bounds(msgspec.Struct, frozen=True):
    """Caps a report's norm and weight. Honest phones clip to these, and the coordinator clips everyone else."""

    norm: float = limits.REPORT_NORM
    weight: int = limits.REPORT_WEIGHT

    @classmethod
    def cautious(cls) -> "Bounds":
        """Give the bounds of a defended run's first round, which has no earlier one to go by."""
        return cls(norm=3.0, weight=4_000)

    @classmethod
    def around(cls, norms: list[float], weights: list[float]) -> "Bounds":
        """Set bounds a little above the medians of a round's clipped reports, so they can rise only slowly."""
        return cls(
            min(max(_NORM_HEADROOM * median(norms), _LEAST_NORM), limits.REPORT_NORM),
            min(max(round(_WEIGHT_HEADROOM * median(weights)), _LEAST_WEIGHT), limits.REPORT_WEIGHT),
        )

    def for_work(self, work: LocalWork) -> "Bounds":
        """Lower the weight to the most text that a phone was asked to train on."""
        return Bounds(self.norm, min(self.weight, work.max_examples * work.window)) if work.max_examples else self


def most_chars(work: LocalWork) -> int:
    """Give the most characters that this work can have trained on."""
    text = work.max_examples * work.window if work.max_examples and not work.seconds else limits.REPORT_WEIGHT
    return work.epochs * min(text, limits.REPORT_WEIGHT)


def most_steps(work: LocalWork) -> int:
    """Give the most steps that this work can have taken."""
    if work.seconds or (work.batch_size and not work.max_examples):
        return most_chars(work)
    return work.epochs * (math.ceil((work.max_examples or 1) / work.batch_size) if work.batch_size else 1)


def believed(counts: Sequence[int]) -> list[int]:
    """Cap the counts that weigh phones' scores, so that no phone's score can pass for the round's."""
    most = max(_COUNT_HEADROOM * median_low([count for count in counts if count] or [0]), _ALWAYS_BELIEVED)
    return [min(count, most) for count in counts]


def with_recent_steps(recent: Mapping[str, float], steps: Mapping[str, float]) -> dict[str, float]:
    """Remember the steps of a round's phones, and those of a few phones before them."""
    older = [(phone, count) for phone, count in recent.items() if phone not in steps]
    return dict([*sorted(steps.items()), *older][: max(len(steps), _PHONES_REMEMBERED)])


def usual_steps(mean: float, recent: Mapping[str, float]) -> float:
    """Give a round's mean steps, but no more than a few times what most phones have lately taken."""
    return max(1.0, min(mean, _STEPS_HEADROOM * median_low(recent.values())))
