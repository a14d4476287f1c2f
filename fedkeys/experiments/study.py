"""What an experiment is: arms to run, and a conclusion to draw from their runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.parts import Parts


class Trial(NamedTuple):
    seed: int
    tuning: bool
    """A search for rates sees only a slice of the training text."""
    corpus: str = "chat"
    split: str = "person"
    """These two hold wherever an arm names none of its own."""


class Size(NamedTuple):
    name: str
    seeds: tuple[int, ...]
    length: float

    def of(self, usual: float) -> int:
        return max(1, round(self.length * usual))


QUICK, FULL = Size("quick", (0,), 1), Size("full", (0, 1, 2), 1.5)


@dataclass(frozen=True)
class Arm:
    name: str
    phones: Callable[[Trial], Parts]
    settings: Mapping[str, Any]
    progress: Callable[[RoundRecord], float] = lambda _: 0
    """The run ends when this reaches 1, or else after its rounds."""
    seed_offset: int = 0
    rate_of: str | None = None
    """The arm whose learning rate it takes, where another rate would spoil the comparison."""
    rate: float | None = None
    """A learning rate that is part of the experiment's design, so that none is searched for."""


@dataclass(frozen=True)
class Run:
    trial: Trial
    rate: float
    folder: Path
    records: list[RoundRecord]
    halves: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By round: the held-out bits a character of the fleet's first half, and of its second."""
    diverged: bool = False

    @property
    def scored(self) -> list[RoundRecord]:
        return [record for record in self.records if record.accuracy is not None]

    @property
    def accuracy(self) -> float | None:
        return None if self.diverged else self.scored[-1].accuracy

    @property
    def bits(self) -> float | None:
        return None if self.diverged else self.scored[-1].bits_per_char

    def late(self, score: str) -> float | None:
        """Average a score over the last quarter of the scored rounds, since a single one swings."""
        return mean(getattr(record, score) for record in self.scored[-max(1, len(self.scored) // 4) :])

    def until(self, limit: float, by: str) -> "Run":
        """Cut the run short where a running total, such as `bytes_up`, passes a limit."""
        return replace(self, records=[record for record in self.records if getattr(record, by) <= limit])

    def reaches(self, target: float, by: str = "round") -> float | None:
        """Find when the target was reached, on a line between the scores on either side, as in McMahan et al."""
        before = (0.0, 0.0)
        for record in self.scored:
            at, accuracy = getattr(record, by), record.accuracy or 0
            if accuracy >= target:
                return float(before[0] + (at - before[0]) * (target - before[1]) / (accuracy - before[1]))
            before = (at, accuracy)
        return None


Results = dict[str, list[Run]]
"""By arm, a run for each seed."""
Measures = Mapping[str, float | None]
Table = dict[str, list[Measures]]
"""By arm, a row for each seed."""


@dataclass(frozen=True)
class Study:
    setting: str
    """The text and the phones, for the plot."""
    arms: Callable[[Size], list[Arm]]
    columns: tuple[str, ...]
    """Of its table. Accuracies and shares run from 0 to 1, and a column named for bits is in bits a character."""
    measure: Callable[[str, Run, Results], Measures]
    """For a run that didn't diverge. A column that doesn't apply is left out."""
    draw: Callable[[Figure, Results, Table], None]
    conclude: Callable[[Mapping[str, Measures]], str]
    """From each arm's means over the seeds."""
    target: float | None = None
    """The best rate is the one that reaches this first, or else the one that ends with the least loss."""
    meant_to_diverge: tuple[str, ...] = ()
    """The arms that no learning rate could save."""
    network: str | None = None
    """For the plot, where the arms don't train the usual small one."""

    def table(self, results: Results) -> Table:
        def row(arm: str, run: Run) -> Measures:
            measures = {} if run.diverged else self.measure(arm, run, results)
            return {"learning_rate": run.rate, **dict.fromkeys(self.columns), **measures}

        return {arm: [row(arm, run) for run in runs] for arm, runs in results.items()}


def twin(run: Run, others: list[Run]) -> Run:
    """Find another arm's run with the same seed."""
    return next(other for other in others if other.trial == run.trial)


def column(rows: list[Measures], key: str, unit: float = 1) -> list[float | None]:
    return [None if (value := row[key]) is None else value / unit for row in rows]


def mean(values: Iterable[float | None]) -> float | None:
    """Average the values, or give None if any is: a mean of the seeds that succeeded would flatter."""
    listed = list(values)
    known = [value for value in listed if value is not None]
    return fmean(known) if known and len(known) == len(listed) else None


def figure_of(value: float | None, pattern: str, otherwise: str = "no result") -> str:
    return otherwise if value is None else pattern.format(value)
