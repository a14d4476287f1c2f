"""Who masks with whom, and how many must stay for a round to count."""

import math
from collections.abc import Set
from dataclasses import dataclass

# Of a sum of two, each could work out the other's report.
FEWEST_REPORTS = 3


def least_reports(phones: int) -> int:
    """Give the fewest reports whose sum may be unmasked: 5 of 13."""
    return max(FEWEST_REPORTS, math.ceil(phones / 3))


def least_shares(holders: int) -> int:
    """Give the shares that recover a secret: 7 of 13. Each holder gives one kind, so a majority bars the other."""
    return holders // 2 + 1


@dataclass(frozen=True)
class HararyGraph:
    """Joins seats in a circle, each to those within `reach` on either side."""

    seats: int
    reach: int

    @classmethod
    def of(cls, seats: int) -> "HararyGraph":
        """Make the usual graph: complete up to 19 seats, then 30 neighbours among 130, and 42 among 1,300."""
        return cls(seats, math.ceil(2 * math.log2(seats)))

    def around(self, seat: int) -> set[int]:
        """Give a seat and its neighbours."""
        return {(seat + step) % self.seats for step in range(-self.reach, self.reach + 1)}

    def connects(self, seats: Set[int]) -> bool:
        """Tell whether these seats are connected. If not, unmasking would show the sum of each part."""
        order = sorted(seats)
        gaps = ((after - before) % self.seats for before, after in zip(order, order[1:] + order[:1], strict=True))
        return sum(gap > self.reach for gap in gaps) <= 1
