"""The coordinate-wise trimmed mean: for each weight, the largest and the smallest changes are left out of the mean.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", ICML 2018.
"""

from collections.abc import Sequence

import numpy as np

from fedkeys.aggregators.held import faulty_among
from fedkeys.algorithms.interface import Update
from fedkeys.models.weights import Weights


def trimmed_mean(trim: float, updates: Sequence[Update]) -> Weights:
    """Leave out a share of the changes at each end. The rest count the same."""
    cut, change = faulty_among(len(updates), trim), {}
    for name in updates[0].change:
        in_order = np.sort([update.change[name] for update in updates], axis=0)
        change[name] = in_order[cut : len(updates) - cut].mean(axis=0)
    return change
