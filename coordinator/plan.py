"""What a coordinator is asked to do."""

import math
from dataclasses import dataclass

from fedkeys.aggregators.interface import Aggregator
from fedkeys.algorithms.interface import Selection
from fedkeys.coordinator.tasks.interface import RoundTask
from fedkeys.coordinator.trust import Trust

_MOST_DEADLINES = 10


@dataclass(frozen=True)
class Timing:
    """How long a coordinator waits, in seconds of the driver's clock."""

    deadline: float
    pause: float = 0.0
    """Between one round's close and the next one's opening."""
    gather: float = 1.0
    """How long to wait for more phones after the first: to check in, or to be ready for the model."""
    retry: float = math.inf
    """When first to repeat an unanswered invitation. Never, on a driver that loses no message."""
    upload_patience: float = 10.0
    exchange: float = 3.0
    """In a masked round, how long to wait for keys, for shares, and for the shares that unmask."""
    flexible: bool = False
    """The deadline counts from the last time that a transfer moved, so a slow link only makes a round longer."""

    @property
    def lossy(self) -> bool:
        """Whether messages can be lost, or held up behind others."""
        return self.retry < math.inf

    def extended(self, deadline: float, began: float, now: float) -> float:
        """Give the deadline of what `began` then, and has just moved."""
        return min(now + self.deadline, began + _MOST_DEADLINES * self.deadline) if self.flexible else deadline


@dataclass(frozen=True)
class Cohort:
    """How many reports a round wants, and how many phones it invites for them."""

    size: int | None = None
    fraction: float | None = None
    """Of the fleet, in place of a size."""
    fleet: int | None = None
    """None: the phones heard of so far."""
    over_select: float = 1.0
    group: int | None = None
    """The most reports to ask for at once. The round then goes on, a group at a time, until its cohort is full."""

    def wanted(self, heard_of: int = 0) -> int:
        if self.fraction is not None:
            return max(1, round(self.fraction * (self.fleet or heard_of)))
        return self.size or 1

    def at_once(self, heard_of: int = 0) -> int:
        """Give the reports that are asked for together, and so share their masks."""
        wanted = self.wanted(heard_of)
        return min(wanted, self.group or wanted)

    def invitations(self, wanted: int) -> int:
        return math.ceil(round(wanted * self.over_select, 6))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Everything that decides how a coordinator runs its rounds."""

    task: RoundTask
    aggregator: Aggregator
    selection: Selection
    trust: Trust
    cohort: Cohort
    timing: Timing
    rounds: int
    seed: int
    wait_for_all: bool = False
    buffered: bool = False
    """Phones work on across rounds."""
