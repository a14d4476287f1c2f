"""What a coordinator is asked to do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.algorithm.average import Weighting, as_reported
from fedkeys.coordinator.algorithm.corrections import Corrections
from fedkeys.coordinator.algorithm.selection import Selection, at_random
from fedkeys.coordinator.algorithm.server_step import ServerStep, sgd


@dataclass(frozen=True)
class Algorithm:
    """Selection × local work × a weight for each report × a server step. The defaults are FedAvg."""

    selection: Selection = at_random
    local_work: Callable[[int], LocalWork] = lambda _round: LocalWork()
    max_weight: int = limits.REPORT_WEIGHT
    """Phones weigh a report by its length of text, up to this. So at 1, all weigh the same."""
    corrections: Corrections = field(default_factory=Corrections)
    weighting: Weighting = as_reported
    server_step: ServerStep = sgd
    server_lr: Callable[[int], float] = lambda _round: 1.0
    weight_decay: float = 0.0
    averaging: float = 0.0
    """The model that is kept is a running average over about this share of the rounds so far."""
    max_norm: float = limits.REPORT_NORM
    defended: bool = False


@dataclass(frozen=True)
class Timing:
    """In seconds of the driver's clock."""

    deadline: float
    pause: float = 0.0
    """Between one round's close and the next one's opening."""
    gather: float = 1.0
    """How long to wait for more phones after the first: to check in, or to be ready for the model."""
    retry: float = math.inf
    """When to repeat an unanswered invitation. Never, on a driver that loses no message."""
    upload_patience: float = 10.0
    exchange: float = 3.0
    """In a masked round, how long to wait for keys, for shares, and for the shares that unmask."""


@dataclass(frozen=True)
class Plan:
    rounds: int
    timing: Timing
    algorithm: Algorithm = field(default_factory=Algorithm)
    cohort: int | None = 10
    fraction: float | None = None
    fleet_size: int | None = None
    """What `fraction` is a fraction of. None: the phones heard of so far."""
    over_select: float = 1.3
    wait_for_all: bool = False
    buffered: bool = False
    """Phones work on across rounds."""
    secure: bool = False
    """Reports are masked, which rules out `buffered`."""
    encoding: Encoding = Encoding.FP32
    seed: int = 0

    def wanted(self, heard_of: int) -> int:
        if self.fraction is not None:
            return max(1, round(self.fraction * (self.fleet_size or heard_of)))
        return self.cohort or 1

    def invitations(self, wanted: int) -> int:
        return math.ceil(round(wanted * self.over_select, 6))
