"""Corrections for the two biases of averaging whatever comes back. Both travel in the invitation."""

from dataclasses import dataclass

_LARGEST_RATIO = 8.0


@dataclass(frozen=True)
class Corrections:
    steps: bool = False
    """Fast phones take more steps when timed: scale each change to the usual number (FedNova, Wang et al. 2020)."""
    rates: bool = False
    """Some phones report more often: weigh each by the inverse of its rate (after FedAU, Wang and Ji 2024)."""

    def boost(self, reported: int, mean_reported: float) -> float:
        """Counting the report that is being asked for makes this a nearly unbiased estimate of the inverse rate."""
        return min((mean_reported + 1) / (reported + 1) / _LARGEST_RATIO, 1.0) if self.rates else 1.0
