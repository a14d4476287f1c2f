"""What aggregators carry from one round to the next."""

import msgspec

from fedkeys.aggregators.privacy.accounting import Guarantee
from fedkeys.aggregators.privacy.participation import Participation
from fedkeys.broker.protocol import limits
from fedkeys.models.lineage import Source


class Bounds(msgspec.Struct, frozen=True):
    """Caps a report's norm, its weight, and the norm of its extras."""

    norm: float
    weight: int
    extras: float = limits.REPORT_NORM


class Memory(msgspec.Struct, kw_only=True):
    bounds: Bounds | None = None
    peak: float | None = None
    """The size of the largest entries in the last masked round, which sets the next one's scale."""
    guarantee: Guarantee | None = None
    participation: Participation | None = None
    sources: list[Source] | None = None
    """What the run's first model had learned from. Checkpoints of earlier releases don't say."""
