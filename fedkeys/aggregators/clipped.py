"""Limit the harm of one report: by a fixed norm, or by the norms and weights of the round before."""

from dataclasses import dataclass, replace
from statistics import median

from fedkeys.aggregators.interface import Aggregator, Opened, Terms, Total, Upload
from fedkeys.aggregators.memory import Bounds, Memory
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Invite
from fedkeys.broker.protocol.transfers import clipped, norm
from fedkeys.errors import named
from fedkeys.models.weights import Array

# A defended run's first round has no earlier one to go by.
_CAUTIOUS = Bounds(norm=3.0, weight=4_000)
_NORM_HEADROOM, _WEIGHT_HEADROOM = 1.2, 2
# Honest extras must pass untouched, since the phone's state counts on them.
_EXTRAS_HEADROOM = 10
# Keeps a round of empty or frozen reports from shutting all later ones out.
_LEAST_NORM, _LEAST_WEIGHT = 1e-3, 100
# With fewer, one phone could move the median as far as it liked.
_FEWEST_FOR_A_MEDIAN = 3


@dataclass
class Clipped(Aggregator):
    """Shortens any change that is longer than `norm`. Honest phones do that, and the server does it for the others."""

    inner: Aggregator
    norm: float

    @staticmethod
    def on_phone(change: Array, weight: float, invite: Invite) -> tuple[Array, float]:
        return clipped(change, invite.max_norm), min(weight, invite.max_weight) * invite.boost

    def open(self, terms: Terms) -> Terms:
        return self.inner.open(replace(terms, max_norm=min(terms.max_norm, self.norm)))


@dataclass
class Defended(Aggregator):
    """Clips reports a little above the medians of the last round's clipped ones, so the bounds rise only slowly."""

    inner: Aggregator

    @property
    def name(self) -> str:
        return named("defence", "clip")

    def start(self, memory: Memory) -> None:
        self._memory = memory
        self.inner.start(memory)

    def open(self, terms: Terms) -> Terms:
        self._bounds = bounds = self._memory.bounds or _CAUTIOUS
        self._seen: list[tuple[float, float, float]] = []
        return self.inner.open(terms.within(bounds.norm, bounds.weight))

    def add(self, upload: Upload) -> Opened | None:
        opened, invite = self.inner.add(replace(upload, max_extras=self._bounds.extras)), upload.invite
        if opened and upload.weight:
            self._seen.append((min(opened.norm, invite.max_norm), upload.weight / invite.boost, norm(opened.extras)))
        return opened

    def close(self, number: int) -> Total | None:
        if len(self._seen) >= _FEWEST_FOR_A_MEDIAN:
            change, weight, extras = map(median, zip(*self._seen, strict=True))
            self._memory.bounds = Bounds(
                min(max(_NORM_HEADROOM * change, _LEAST_NORM), limits.REPORT_NORM),
                min(max(round(_WEIGHT_HEADROOM * weight), _LEAST_WEIGHT), limits.REPORT_WEIGHT),
                _EXTRAS_HEADROOM * extras or limits.REPORT_NORM,
            )
        return self.inner.close(number)
