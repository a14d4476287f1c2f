"""Krum: the round's change is the one update that lies closest to its neighbours.

Blanchard et al., "Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent", NeurIPS 2017.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fedkeys.aggregators.held import faulty_among
from fedkeys.algorithms.interface import Update
from fedkeys.broker.protocol.transfers import norm
from fedkeys.models.weights import Weights, flatten


def krum(trim: float, updates: Sequence[Update]) -> Weights:
    """Choose the least sum of squared distances to the n − f − 2 nearest others. f is the share `trim` of n."""
    changes, n = [flatten(update.change) for update in updates], len(updates)
    distances = np.full((n, n), np.inf)
    for one, other in combinations(range(n), 2):
        distances[one, other] = distances[other, one] = norm(changes[one] - changes[other]) ** 2
    neighbours = max(1, n - faulty_among(n, trim) - 2)
    scores = np.sort(distances)[:, :neighbours].sum(axis=1)
    return updates[int(scores.argmin())].change
