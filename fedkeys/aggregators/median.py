"""The coordinate-wise median: a minority of phones can't move any weight beyond what the others ask for.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", ICML 2018.
"""

from collections.abc import Sequence

import numpy as np

from fedkeys.aggregators.held import Held
from fedkeys.algorithms.interface import Update
from fedkeys.models.weights import Weights


class Median(Held):
    """Takes each weight's median change."""

    name = "The median"

    def combine(self, updates: Sequence[Update]) -> Weights:
        return {name: np.median([update.change[name] for update in updates], axis=0) for name in updates[0].change}
