"""Who took part how often, and how well the model serves each."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from fedkeys.coordinator.roster import Roster
from fedkeys.models.scores import Score

# An accuracy on less is mostly chance.
LEAST_SYMBOLS = 100


def participation(roster: Roster, phones: int) -> dict[str, float]:
    """Sum up how the averaged reports are spread over the phones."""
    reports = np.sort([*(member.reported for member in roster.members.values()), *[0] * (phones - roster.size)])
    return {
        "phones": len(reports),
        "never": int((reports == 0).sum()),
        **percentiles(reports.tolist()),
        "most": int(reports[-1]),
        "share_of_busiest_tenth": float(reports[-max(1, len(reports) // 10) :].sum() / max(reports.sum(), 1)),
    }


def accuracy_spread(scores: Sequence[Score], phones: int) -> dict[str, float] | None:
    accuracies = [score.accuracy or 0 for score in islice(cycle(scores), phones) if score.symbols >= LEAST_SYMBOLS]
    return percentiles(accuracies) if accuracies else None


def percentiles(values: list[float], ranks: Sequence[int] = (10, 50, 90)) -> dict[str, float]:
    return {f"p{rank}": float(np.percentile(values, rank)) for rank in ranks}
