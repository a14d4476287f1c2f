"""Who masks with whom, and how many must stay for a round to count."""

import math
from collections.abc import Set
from dataclasses import dataclass
from functools import cache
from itertools import count, pairwise

# Of a sum of two, each could work out the other's report.
FEWEST_REPORTS = 3

DROPOUT = 0.35
"""The share of phones that may vanish in mid-round."""
CORRUPT = 0.1
"""The share of phones that may tell the coordinator all that they know."""
# A lost round can be run again, and a report that was read can't be taken back.
_CHANCE_OF_LOSS, _CHANCE_OF_EXPOSURE = 0.01, 2.0**-40


def least_reports(phones: int) -> int:
    """Give the fewest reports whose sum may be unmasked: 5 of 13."""
    return max(FEWEST_REPORTS, math.ceil(phones / 3))


def least_shares(holders: int) -> int:
    """Give the shares that recover a secret: 7 of 13. Each holder gives one kind, so a majority bars the other."""
    return holders // 2 + 1


@cache
def least_reach(seats: int) -> int:
    """Give the neighbours on either side that keep a round both recoverable and private (Bell et al. 2020).

    Each chance is bounded by its sum over all the seats. Phones vanish independently here, so the tails are binomial.
    Bell et al. fix how many vanish, which gives a smaller degree that fails whenever a few more do.
    """

    def suffices(reach: int) -> bool:
        holders = 2 * reach + 1
        lost = _chance_of_majority(holders, DROPOUT)
        # Corrupt neighbours recover both of a phone's secrets, or a row of corrupt and vanished seats cuts the circle.
        exposed = _chance_of_majority(holders, CORRUPT) + (CORRUPT + DROPOUT) ** reach
        return seats * lost < _CHANCE_OF_LOSS and seats * exposed < _CHANCE_OF_EXPOSURE

    return next(reach for reach in count(1) if 2 * reach + 1 >= seats or suffices(reach))


def _chance_of_majority(holders: int, share: float) -> float:
    majorities = range(least_shares(holders), holders + 1)
    return sum(math.comb(holders, some) * share**some * (1 - share) ** (holders - some) for some in majorities)


@dataclass(frozen=True)
class HararyGraph:
    """Joins seats in a circle, each to those within `reach` on either side."""

    seats: int
    reach: int

    @classmethod
    def of(cls, seats: int) -> "HararyGraph":
        return cls(seats, least_reach(seats))

    @property
    def holders(self) -> int:
        """The size of every neighbourhood, and so how many hold a share of each secret."""
        return min(2 * self.reach + 1, self.seats)

    def around(self, seat: int) -> set[int]:
        """Give a seat and its neighbours."""
        return {(seat + step) % self.seats for step in range(-self.reach, self.reach + 1)}

    def connects(self, seats: Set[int]) -> bool:
        """Tell whether these seats are surely connected. If not, unmasking could show the sum of each part."""
        order = sorted(seats)
        gaps = ((after - before) % self.seats for before, after in pairwise(order + order[:1]))
        return sum(gap > self.reach for gap in gaps) <= 1
