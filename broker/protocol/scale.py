"""How the phones of a masked round turn real numbers into whole ones."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from fedkeys.broker.protocol import limits

TALLIES = 8
HEAD_BYTES = 8 * (TALLIES + 1)
# 16 bits leave each of 16 phones 2,047 steps on either side of zero.
_NARROW_COHORT = 16
_PEAK_HEADROOM = 1.5
_FIRST_MAX_VALUE = 4.0
_LEAST_MAX_VALUE = 1e-12


class Scale(msgspec.Struct, frozen=True):
    """How every phone in a round rounds. Get one from `fitted` or `for_privacy`."""

    invited: Annotated[int, Meta(ge=1, le=limits.PHONES)]
    bits: Literal[16, 32]
    max_norm: Annotated[float, Meta(gt=0, le=limits.REPORT_NORM)]
    max_weight: Annotated[int, Meta(ge=1, le=limits.REPORT_WEIGHT)]
    max_value: Annotated[float, Meta(ge=_LEAST_MAX_VALUE, le=limits.REPORT_NORM)]
    """Where each entry of a clipped and weighted change is clamped."""
    strict: bool = False
    """Round towards zero, which can't lengthen a change. Otherwise rounding is unbiased."""

    def __post_init__(self) -> None:
        if self.levels < 1:
            raise ValueError(f"{self.bits} bits can't hold a sum of {self.invited} reports")

    @classmethod
    def fitted(cls, invited: int, max_norm: float, max_weight: int, peak: float | None) -> "Scale":
        """Fit a scale to the last `Total.peak`. Without one, the range has to be wide, and so do the words."""
        if peak and _PEAK_HEADROOM * peak > _FIRST_MAX_VALUE:  # or one phone could coarsen everyone's rounding at will
            peak = None
        max_value = min(_PEAK_HEADROOM * peak if peak else _FIRST_MAX_VALUE, max_norm)
        bits: Literal[16, 32] = 16 if peak and invited <= _NARROW_COHORT else 32
        return cls(invited, bits, max_norm, max_weight, max(max_value, _LEAST_MAX_VALUE))

    @classmethod
    def for_privacy(cls, invited: int, max_norm: float, max_weight: int) -> "Scale":
        """Make a scale that depends on nobody's text, and on which no report adds more than `max_norm`."""
        return cls(invited, 32, max_norm, max_weight, max(max_norm, _LEAST_MAX_VALUE), strict=True)

    @property
    def levels(self) -> int:
        """The most that one phone adds to a word, so that all of them together can't overflow it."""
        return ((1 << self.bits - 1) - 1) // self.invited

    @property
    def step(self) -> float:
        return self.max_value / self.levels

    def report_bytes(self, length: int) -> int:
        return HEAD_BYTES + length * self.bits // 8
