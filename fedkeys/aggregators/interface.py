"""What every aggregator does, and what passes through it.

Its methods are the server's half. In each round, `open` sets the terms of the invitations, `add` takes each report, and
`close` gives their total. An aggregator that asks something of phones has their half as `on_phone`.
"""

from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fedkeys.aggregators.memory import Memory
from fedkeys.algorithms.checks import checked_weight, decoded
from fedkeys.algorithms.interface import Contribution, Decode, Weighting
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite, Report
from fedkeys.broker.protocol.transfers import clipped, decode_sparse, decode_vector, finite, norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.models.weights import Array, Shapes, Weights, size_of

if TYPE_CHECKING:
    from fedkeys.aggregators.masked import Masked
    from fedkeys.aggregators.noised import Noised

# Masks and noise weigh a report as a share of the heaviest there can be, so that must not be far above most.
HEAVIEST_SHARE = 100_000


@dataclass(frozen=True)
class Terms:
    """What a round asks of every report. Its task proposes them, and each aggregator may tighten them."""

    shapes: Shapes
    work: LocalWork
    encoding: Encoding = Encoding.FP32
    extras: Shapes = field(default_factory=dict)
    max_norm: float = limits.REPORT_NORM
    max_weight: int = limits.REPORT_WEIGHT
    max_extras: float | None = None
    strict: bool = True
    """Rounding under masks may neither lengthen a report nor cut off its largest entries."""
    alike: bool = False
    """Reports weigh about the same and bear coarse rounding, so masks may use narrow words."""
    sparse: bool = False
    """A change may leave its zeros out, so a report's size depends on what it holds."""
    weighting: Weighting | None = None
    decode: Decode | None = None

    @property
    def length(self) -> int:
        return size_of(self.shapes)

    @property
    def extras_bound(self) -> float:
        return self.max_extras or limits.REPORT_NORM

    def within(self, norm: float, weight: int) -> Self:
        """Tighten the bounds. No report then weighs more than the text that was asked for."""
        if self.work.max_examples:
            weight = min(weight, self.work.max_examples * self.work.window)
        return replace(self, max_norm=min(self.max_norm, norm), max_weight=min(self.max_weight, weight))


class Counts(NamedTuple):
    """What a phone reports beside its change, as the fields of a `Report` are."""

    weight: float
    chars: int = 0
    steps: int = 0
    loss: float = 0.0
    scored: int = 0
    correct: int = 0
    bits: float = 0.0


@dataclass(frozen=True)
class Opened:
    """A report that the server has seen, held to the bounds of its invitation."""

    change: Array
    extras: Array
    norm: float
    scale: float
    """What the change counts as a multiple of: below 1 if it is too long, or stale."""
    weight: float


@dataclass(frozen=True)
class Upload:
    """A report with all its bytes."""

    phone: str
    invite: Invite
    report: Report
    data: bytes
    staleness: int = 0
    max_extras: float = limits.REPORT_NORM

    @property
    def weight(self) -> float:
        return min(self.report.weight, self.invite.max_weight * self.invite.boost)

    def opened(self, terms: Terms) -> Opened:
        """Decode it, or raise ProtocolError. A stale change is damped as in FedBuff."""
        invite, end = self.invite, len(self.data) - 4 * size_of(terms.extras)
        change = self._change(self.data[:end], terms)
        extras = decode_vector(self.data[end:], size_of(terms.extras), Encoding.FP32)
        length, extras_length = norm(change), norm(extras)
        if max(length, extras_length) > limits.REPORT_NORM:
            raise ProtocolError(Refusal.ABSURD_NORM, f"a change's or extras' norm is {limits.REPORT_NORM:g} at most")
        extras = clipped(extras, min(self.max_extras, terms.extras_bound))
        scale = invite.max_norm / max(length, invite.max_norm) / (1 + self.staleness) ** 0.5
        weight = self.weight
        if weight and terms.weighting:
            contribution = Contribution(self.phone, weight, self.report.steps, self.report.loss, self.staleness)
            weight = checked_weight(terms.weighting(contribution))
        return Opened(change, extras, length, scale, weight)

    def _change(self, data: bytes, terms: Terms) -> Array:
        if self.report.transfer.encoding is Encoding.SPARSE:
            return decode_sparse(data, terms.length, self.invite.encoding)
        if not terms.decode:
            return decode_vector(data, terms.length, self.invite.encoding)
        try:
            change = decoded(terms.decode, data, terms.shapes)
        except Exception as error:  # any phone can send bytes that an algorithm's author never thought of
            raise ProtocolError(Refusal.MALFORMED, f"decode failed: {error}") from error
        return finite(change)


@dataclass(frozen=True)
class Total:
    """What a round's reports came to."""

    change: NDArray[np.floating[Any]]
    weight: float
    """What `change` is divided by to give a mean. It is 0 if no report had any."""
    phones: Set[str]
    extras: Weights = field(default_factory=dict)
    """Their plain sum."""
    heaviest: float = 1
    """The most weight that one report could have."""
    noise: float = 0.0
    """The deviation of its noise, before any division. With any, nothing else that reports said may steer the run."""


class Aggregator:
    """Combines each round's reports. What it doesn't do itself, it leaves to the `inner` one."""

    inner: "Aggregator"

    @property
    def name(self) -> str:
        """What a message calls it."""
        return self.inner.name

    @property
    def weighs(self) -> bool:
        """Whether the reports' weights matter."""
        return self.inner.weighs

    @property
    def masks(self) -> "Masked | None":
        return self.inner.masks

    @property
    def noise(self) -> "Noised | None":
        return self.inner.noise

    def start(self, memory: Memory) -> None:
        """Begin or resume a run. Whatever must outlast a round goes into `memory`, which checkpoints store."""
        self.inner.start(memory)

    def admits(self, phone: str, round: int) -> bool:
        """Tell whether a phone may be invited."""
        return self.inner.admits(phone, round)

    def open(self, terms: Terms) -> Terms:
        """Begin a round, and give the terms that its invitations must hold."""
        return self.inner.open(terms)

    def add(self, upload: Upload) -> Opened | None:
        """Take a report, or raise ProtocolError. Give what it held, unless that is hidden."""
        return self.inner.add(upload)

    def close(self, number: int) -> Total | None:
        """End a round, and give its total if any report counted."""
        return self.inner.close(number)
