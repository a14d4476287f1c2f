"""The coordinate-wise median: a minority of phones can't move any weight beyond what the others ask for.

Yin et al., "Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates", ICML 2018.
"""

from collections.abc import Sequence

import numpy as np

from fedkeys.algorithms.interface import Update
from fedkeys.models.weights import Weights


def median(updates: Sequence[Update]) -> Weights:
    """Take each weight's median change."""
    return {name: np.median([update.change[name] for update in updates], axis=0) for name in updates[0].change}
