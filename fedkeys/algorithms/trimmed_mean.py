"""The coordinate-wise trimmed mean: for each weight, the largest and the smallest changes are left out of the mean.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", ICML 2018.
"""

from collections.abc import Sequence

import numpy as np

from fedkeys.algorithms.interface import Update
from fedkeys.models.weights import Weights


def aggregate(updates: Sequence[Update], trim: float) -> Weights:
    """Leave out the share `trim` of the changes at each end, rounded down. The rest count the same."""
    cut = int(round(trim * len(updates), 6))
    return {
        name: np.sort([update.change[name] for update in updates], axis=0)[cut : len(updates) - cut].mean(axis=0)
        for name in updates[0].change
    }
