"""Limit the harm of one report, by its norm and its weight."""

from statistics import median

import msgspec

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.work import LocalWork

_NORM_HEADROOM = 1.2
_WEIGHT_HEADROOM = 2
# Keeps a round of empty or frozen reports from shutting all later ones out.
_LEAST_NORM = 1e-3
_LEAST_WEIGHT = 100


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
