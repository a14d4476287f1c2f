"""What a private run promises. The whole run is one Gaussian mechanism, whose ε comes from `dp-accounting`."""

import msgspec
from msgspec.structs import replace

from fedkeys.coordinator.privacy.correlation import Correlation, best_correlation
from fedkeys.coordinator.privacy.participation import Limits
from fedkeys.errors import InputError
from fedkeys.extras import require_extra

# The accountant rounds against us, and must still come in under the ε asked for.
_SPARE_NOISE = 1.0001


class Guarantee(msgspec.Struct, frozen=True):
    """States a run's privacy. It holds no secret, and a resume must go on with it, or with `extended`."""

    limits: Limits
    correlation: Correlation
    noise_multiplier: float
    """The deviation of Z, in units of the largest norm that one phone adds to a round's sum."""
    delta: float
    """At least 1e-12, as `Config` demands, since the accountant cuts off tails of 1e-15."""

    @classmethod
    def for_epsilon(cls, epsilon: float, delta: float, limits: Limits) -> "Guarantee":
        """Find the least noise that keeps the whole run within `epsilon`."""
        unit = cls.for_noise(1.0, delta, limits)
        deviation = _SPARE_NOISE * gaussian_deviation(epsilon, delta)
        return replace(unit, noise_multiplier=deviation * unit.correlation.sensitivity(limits))

    @classmethod
    def for_noise(cls, noise_multiplier: float, delta: float, limits: Limits) -> "Guarantee":
        _require_accountant()
        return cls(limits, best_correlation(limits), noise_multiplier, delta)

    def extended(self, rounds: int, epsilon: float | None) -> "Guarantee":
        """Change the number of rounds for a resume, unless that would spend more than the promised `epsilon`."""
        longer = replace(self, limits=replace(self.limits, rounds=rounds))
        if epsilon is not None and (needed := longer.spent(rounds)) > epsilon:
            raise InputError(
                f"{rounds} rounds would spend ε = {needed:.6g}, and this run was promised ε = {epsilon:g}."
            )
        return longer

    def epsilon(self, rounds: int) -> float:
        """Compute ε for the first `rounds`, by the accountant of privacy loss distributions."""
        if not (estimate := self.spent(rounds)):
            return 0.0
        from dp_accounting import GaussianDpEvent, NeighboringRelation
        from dp_accounting.pld import PLDAccountant

        if estimate > 100:  # where the accountant's exponentials start to overflow
            return estimate
        deviation = self._deviation(rounds)
        grid = max(estimate, 1 / deviation) / 2_000
        accountant = PLDAccountant(NeighboringRelation.REPLACE_SPECIAL, value_discretization_interval=grid)
        return float(accountant.compose(GaussianDpEvent(deviation)).get_epsilon(self.delta))

    def spent(self, rounds: int) -> float:
        """Compute ε by the library's exact formula for one Gaussian, which is quick enough for every round."""
        _require_accountant()
        from dp_accounting import get_epsilon_gaussian

        return float(get_epsilon_gaussian(self._deviation(rounds), self.delta)) if rounds else 0.0

    def _deviation(self, rounds: int) -> float:
        return self.noise_multiplier / self.correlation.sensitivity(replace(self.limits, rounds=rounds))


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """Compute the noise at which one Gaussian mechanism of sensitivity 1 spends ε."""
    _require_accountant()
    from dp_accounting import get_sigma_gaussian

    return float(get_sigma_gaussian(epsilon, delta))


def _require_accountant() -> None:
    require_extra("privacy", "dp_accounting", needed_by="Differential privacy")
