"""Aggregators that need all of a round's changes at once: the robust ones, and a script's own."""

from dataclasses import dataclass, replace

import numpy as np

from fedkeys.aggregators.interface import Opened, Terms, Total
from fedkeys.aggregators.sum import Sum
from fedkeys.algorithms.checks import whole
from fedkeys.algorithms.interface import Aggregate, Update
from fedkeys.models.weights import flatten, unflatten


@dataclass
class Held(Sum):
    """Holds each change until the round closes, and then combines them by a function. Only the extras are summed."""

    combine: Aggregate
    name: str
    weighs: bool = False
    """The robust ones don't, since a faulty phone may overstate its weight."""

    def open(self, terms: Terms) -> Terms:
        self._updates: dict[str, Update] = {}
        return super().open(terms)

    def close(self, number: int) -> Total | None:
        total = super().close(number)
        if total is None or not self._updates:
            return total
        change = self.combine([self._updates[phone] for phone in sorted(self._updates)])
        return replace(total, change=flatten(whole(change, self._terms.shapes, "aggregate's result")), weight=1)

    def _add_change(self, phone: str, opened: Opened) -> None:
        change = unflatten(opened.change * np.float32(opened.scale), self._terms.shapes)
        self._updates[phone] = Update(phone, opened.weight, change, unflatten(opened.extras, self._terms.extras))


def faulty_among(reports: int, share: float) -> int:
    """Count the faulty reports to allow for: their share rounded down, but one at least among three or more."""
    at_least = 1 if share and reports >= 3 else 0
    return max(int(round(share * reports, 6)), at_least)
