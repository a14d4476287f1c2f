"""What a coordinator is asked to do."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from fedkeys.algorithms import fedavg
from fedkeys.algorithms.interface import Aggregate, RoundResult, Selection, ServerStep, Weighting
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.privacy.noise import Noise
from fedkeys.models.weights import Shapes, Weights

_MOST_DEADLINES = 10


@dataclass(frozen=True)
class Strategy:
    """The server's half of an algorithm, with the run's settings filled in. The defaults are FedAvg."""

    selection: Selection = fedavg.at_random
    local_work: Callable[[int], LocalWork] = lambda _round: LocalWork()
    max_weight: int = limits.REPORT_WEIGHT
    """Phones weigh a report by its length of text, up to this. So at 1, all weigh the same."""
    correct_steps: bool = False
    """Fast phones take more steps when timed: scale each change to the usual number (FedNova, Wang et al. 2020)."""
    correct_rates: bool = False
    """Some phones report more often: weigh each by the inverse of its rate (after FedAU, Wang and Ji 2024)."""
    weighting: Weighting = lambda contribution: contribution.weight
    aggregate: Aggregate | None = None
    """None: the weighted mean, which keeps one sum and no updates."""
    server_step: ServerStep = fedavg.server_step
    server_lr: Callable[[int], float] = lambda _round: 1.0
    weight_decay: float = 0.0
    averaging: float = 0.0
    """The model that is kept is a running average over about this share of the rounds so far."""
    max_norm: float = limits.REPORT_NORM
    defended: bool = False
    extra_shapes: Shapes = field(default_factory=dict)
    broadcast: Callable[[RoundResult], Weights] | None = None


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
    def real(self) -> bool:
        """Whether the phones and links are real ones, which can lose messages, fall silent and miscount."""
        return self.retry < math.inf

    def extended(self, deadline: float, began: float, now: float) -> float:
        """Give the deadline of what `began` then, and has just moved."""
        return min(now + self.deadline, began + _MOST_DEADLINES * self.deadline) if self.flexible else deadline


@dataclass(frozen=True)
class Plan:
    """Everything that decides how a coordinator runs its rounds."""

    rounds: int
    timing: Timing
    strategy: Strategy = field(default_factory=Strategy)
    cohort: int | None = None
    fraction: float | None = None
    fleet_size: int | None = None
    """What `fraction` is a fraction of. None: the phones heard of so far."""
    over_select: float = 1.3
    wait_for_all: bool = False
    buffered: bool = False
    """Phones work on across rounds."""
    secure: bool = False
    """Reports are masked, which rules out `buffered`."""
    noise: Noise | None = None
    encoding: Encoding = Encoding.FP32
    seed: int = 0
    client_update: str | None = None
    """The algorithm that phones must know by name. None where the invitation's work says it all."""
    own_network: str | None = None
    """The network that phones must know by name. None for the built-in LSTM."""

    def lacking(self, can_run: Collection[str]) -> tuple[str, ...]:
        """Name what a phone would need for this run, besides what it can run."""
        return tuple(name for name in (self.client_update, self.own_network) if name and name not in can_run)

    def wanted(self, heard_of: int) -> int:
        """Give the number of reports that a round wants."""
        if self.fraction is not None:
            return max(1, round(self.fraction * (self.fleet_size or heard_of)))
        return self.cohort or 1

    def invitations(self, wanted: int) -> int:
        return math.ceil(round(wanted * self.over_select, 6))
