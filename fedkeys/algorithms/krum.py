"""Krum: the round's change is the one update that lies closest to its neighbours.

Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent", NeurIPS 2017.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fedkeys.algorithms.interface import Update
from fedkeys.broker.protocol.transfers import norm
from fedkeys.models.weights import Weights, flatten


def aggregate(updates: Sequence[Update], trim: float) -> Weights:
    """Choose the least sum of squared distances to the n − f − 2 nearest others. f is the share `trim` of n."""
    changes, n = [flatten(update.change) for update in updates], len(updates)
    distances = np.full((n, n), np.inf)
    for one, other in combinations(range(n), 2):
        distances[one, other] = distances[other, one] = norm(changes[one] - changes[other]) ** 2
    neighbours = max(1, n - int(round(trim * n, 6)) - 2)
    return updates[int(np.sort(distances)[:, :neighbours].sum(axis=1).argmin())].change
