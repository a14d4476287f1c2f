"""An arm's finished run, and the measures that several experiments take of one."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.errors import Diverged
from fedkeys.experiments.fleets import Trial
from fedkeys.recording.paths import PHONES


@dataclass(frozen=True, eq=False)
class Run:
    arm: str
    trial: Trial
    rate: float | None
    folder: Path
    records: list[RoundRecord]
    diverged: bool
    twins: dict[str, "Run"]
    """Every arm's run with the same seed."""

    @property
    def scored(self) -> list[RoundRecord]:
        return [record for record in self.records if record.accuracy is not None]

    def twin(self, arm: str) -> "Run":
        if self.twins[arm].diverged:
            raise Diverged(arm)
        return self.twins[arm]

    def by_phone(self, column: str) -> NDArray[np.float64]:
        with (self.folder / PHONES).open(newline="", encoding="utf-8") as file:
            return np.array([row[column] for row in csv.DictReader(file)], float)


Results = dict[str, list[Run]]
"""By arm, a run for each seed."""
Measure = Callable[[Run], float | None]


def measured(measure: Measure, run: Run) -> float | None:
    """Take a measure, unless the run diverged, or one that it is compared with."""
    try:
        return None if run.diverged else measure(run)
    except Diverged:
        return None


def last(field: str) -> Measure:
    return lambda run: getattr(run.records[-1], field)


def late(score: str) -> Measure:
    """Average a score over the last quarter of the scored rounds, since a single one swings."""

    def measure(run: Run) -> float | None:
        quarter = max(1, len(run.scored) // 4)
        return mean(getattr(record, score) for record in run.scored[-quarter:])

    return measure


def best_accuracy(run: Run) -> float:
    return max(record.accuracy or 0 for record in run.scored)


def final_loss_of_half(half: int) -> Callable[[Run], float]:
    """Measure the last model's bits a character on the fleet's first half (0) or its second (1)."""

    def measure(run: Run) -> float:
        bits, symbols = (np.split(run.by_phone(column), 2)[half] for column in ("bits_per_char", "held_out_symbols"))
        return float(np.average(bits, weights=symbols))

    return measure


def to_reach(target: float, by: str = "round") -> Measure:
    """Measure when an accuracy was reached, on a line between the scores on either side, as McMahan et al. do."""

    def measure(run: Run) -> float | None:
        earlier, lower = 0.0, 0.0
        for record in run.scored:
            now, accuracy = getattr(record, by), record.accuracy or 0
            if accuracy >= target:
                return float(np.interp(target, [lower, accuracy], [earlier, now]))
            earlier, lower = now, accuracy
        return None

    return measure


def mean(values: Iterable[float | None]) -> float | None:
    """Average the values, or give None if any is: a mean of the seeds that succeeded would flatter."""
    listed = list(values)
    known = [value for value in listed if value is not None]
    return fmean(known) if known and len(known) == len(listed) else None
