"""What an experiment is: arms to run, the columns of their table, and the panels of their figure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matplotlib.axes import Axes

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.parts import Parts
from fedkeys.experiments.fleets import Trial, fifty_people
from fedkeys.experiments.measures import Measure, Results

# What every arm has, unless its study or the arm itself says otherwise. Most searches for a rate end at this one.
SMALL_FEDAVG: dict[str, Any] = {"algorithm": "fedavg", "embedding": 16, "hidden": 48, "window": 40, "client_lr": 8.0}


class Arm(NamedTuple):
    name: str
    settings: Mapping[str, Any] = {}
    phones: Callable[[Trial], Parts] = fifty_people
    rate_of: str | None = None
    """The arm whose rate it takes after a search, where one of its own would spoil the comparison."""
    seed_offset: int = 0


class Panel(NamedTuple):
    title: str
    across: str
    up: str
    """Panels with the same label here share their scale."""
    draw: Callable[[Axes, Results], None]


@dataclass(frozen=True)
class Study:
    caption: str
    settings: Mapping[str, Any]
    """Of every arm. `--full` multiplies the rounds."""
    arms: Sequence[Arm]
    columns: Mapping[str, Measure]
    """The finding compares the arms by the first. Accuracies and shares run from 0 to 1."""
    panels: Sequence[Panel]
    progress: Callable[[RoundRecord, float], float] = lambda _record, _length: 0
    """A run ends early when this reaches 1. It is given the length by which `--full` multiplies the rounds."""
    search_by: Measure | None = None
    """What the best learning rate makes least, before the loss."""
    fixed_rates: bool = False
    """The learning rates are part of the design, so none is searched for."""
    base: Mapping[str, Any] = field(default_factory=SMALL_FEDAVG.copy)
