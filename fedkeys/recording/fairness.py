"""Who took part how often, and how well the model serves each."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from fedkeys.coordinator.roster import Member, Roster
from fedkeys.models.scores import Score

# An accuracy on less is mostly chance.
LEAST_SYMBOLS = 100


def phone_rows(
    roster: Roster, names: Sequence[str], scores: Sequence[Score], personal: Sequence[Score] = ()
) -> Iterator[dict[str, Any]]:
    """Make the rows of `phones.csv`. Copies of a text share its score, and a coordinator alone has none."""
    for number, (name, score) in enumerate(zip(names, cycle(scores or [Score()]))):
        member = roster.members.get(name, Member())
        row: dict[str, Any] = {"phone": name, "invited": member.invited, "reported": member.reported}
        row |= {"held_out_symbols": score.symbols, "accuracy": score.accuracy, "bits_per_char": score.bits_per_char}
        if personal:
            own = personal[number]
            row |= {"personal_accuracy": own.accuracy, "personal_bits_per_char": own.bits_per_char}
        yield row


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
