"""Noise that later rounds partly take back: the buffered linear Toeplitz mechanism (McMahan, Xu and Zhang 2024).

With the rounds' sums as the rows of X, the mechanism is the Gaussian one on CX, for a lower-triangular Toeplitz
matrix C. Multiplying CX + Z by the inverse of C gives each round's sum with correlated noise, and costs no privacy.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedkeys.aggregators.privacy.participation import Limits

Reals = NDArray[np.float64]

_BUFFERS = 3


class Correlation(msgspec.Struct, frozen=True):
    """Defines C, whose first column is 1 and then, at lag i, the sum of scale × decay^(i − 1) over the buffers."""

    decays: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        in_range = all(0 <= value <= 1 for value in self.decays + self.scales) and sum(self.scales) <= 1
        if not in_range or len(self.decays) != len(self.scales):
            raise ValueError("the sensitivity is known only where C's column never rises and is never negative")

    def column(self, rounds: int) -> Reals:
        powers = np.array(self.decays) ** np.arange(rounds - 1)[:, None]
        return np.append(1.0, (powers * self.scales).sum(axis=1))

    def sensitivity(self, limits: Limits) -> float:
        """Compute the most that one phone's changes, each of norm 1, can move CX.

        For such a column, the worst phone comes as early and as often as it may (arXiv 2405.13763, theorem 2).
        """
        rounds, separation = limits.rounds, min(limits.separation, limits.rounds)
        column = np.pad(self.column(rounds), (0, -rounds % separation))
        always = column.reshape(-1, separation).cumsum(axis=0).ravel()[:rounds]
        # Take away what it would have added after its last time.
        beyond = np.pad(always, (min(limits.times * separation, rounds), 0))[:rounds]
        return math.sqrt(np.square(always - beyond).sum())

    def error(self, rounds: int) -> float:
        """Compute the noise in the sums' running total, for Z of deviation 1, as a root mean square over rounds."""
        from scipy.signal import lfilter

        # C's generating function as a ratio of polynomials, which makes its inverse a short filter.
        above, below = np.ones(1), np.ones(1)
        for decay, scale in zip(self.decays, self.scales, strict=True):
            above = np.convolve(above, [1, -decay]) + np.convolve(below, [0, scale])
            below = np.convolve(below, [1, -decay])
        return math.sqrt(np.square(lfilter(below, above, np.ones(rounds))).cumsum().mean())


def best_correlation(limits: Limits) -> Correlation:
    """Search for the least error at equal privacy. Privacy doesn't depend on how well the search does."""
    from scipy.optimize import minimize

    def at(point: Reals) -> Correlation:
        decays, scales = np.split(np.exp(point), 2)
        return Correlation(tuple((1 / (1 + decays)).tolist()), tuple((scales / (1 + scales.sum())).tolist()))

    def cost(correlation: Correlation) -> float:
        return math.log(correlation.sensitivity(limits) * correlation.error(limits.rounds))

    spread = np.linspace(0, -math.log(limits.rounds + 1), _BUFFERS)
    start = np.concatenate([spread, spread / 2 - 0.5])
    found = minimize(lambda point: cost(at(point)), start, method="L-BFGS-B", bounds=[(-12, 6)] * len(start))
    return min(Correlation(), at(found.x), key=cost)
