"""What a private run promises. The whole run is one Gaussian mechanism, whose ε comes from `dp-accounting`."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from fedkeys.aggregators.privacy.correlation import Correlation, best_correlation
from fedkeys.aggregators.privacy.participation import Limits
from fedkeys.errors import InputError
from fedkeys.extras import require_extra

# So that rounding never takes the ε that is spent above the one asked for.
_SPARE_NOISE = 1.0001


class Guarantee(msgspec.Struct, frozen=True):
    """States a run's privacy. It holds no secret, and a resume must go on with it, or with `extended`."""

    limits: Limits
    correlation: Correlation
    noise_multiplier: float
    """The deviation of Z, in units of the largest norm that one phone adds to a round's sum."""
    delta: float

    def extended(self, rounds: int, epsilon: float | None) -> "Guarantee":
        """Change the number of rounds for a resume, unless that would spend more than the promised `epsilon`."""
        longer = replace(self, limits=replace(self.limits, rounds=rounds))
        if epsilon is not None and (needed := longer.spent(rounds)) > epsilon:
            raise InputError(
                f"{rounds} rounds would spend ε = {needed:.6g}, and this run was promised ε = {epsilon:g}."
            )
        return longer

    def spent(self, rounds: int) -> float:
        """Compute ε for the first `rounds`, by the library's exact formula for one Gaussian."""
        _require_accountant()
        from dp_accounting import get_epsilon_gaussian

        if not rounds:
            return 0.0
        deviation = self.noise_multiplier / self.correlation.sensitivity(replace(self.limits, rounds=rounds))
        return float(get_epsilon_gaussian(deviation, self.delta))


@dataclass(frozen=True)
class Noise:
    """The differential privacy that a run is asked for, by either an ε or a noise multiplier."""

    epsilon: float | None
    multiplier: float | None
    delta: float
    clip_norm: float
    limits: Limits
    cohort: int
    people: str | None = None
    """Whose text it protects, as a `Source` names them."""
    correlated: bool = True
    """Later rounds take back the noise of earlier ones, which pays where their sums add up, as a model's steps do."""
    repeatable: bool = False
    scale: float = 1.0
    """Below 1 in a study: the noise is that of a fleet and a cohort 1 / `scale` times as large, and protects nobody."""

    @property
    def protects(self) -> bool:
        """Tell whether the guarantee is real, and not a study's."""
        return not self.repeatable and self.scale == 1

    def guarantee(self, earlier: Guarantee | None = None) -> Guarantee:
        """Find the least noise that keeps the whole run within ε, or extend the guarantee that it began with."""
        if earlier:
            return earlier.extended(self.limits.rounds, self.epsilon)
        _require_accountant()
        correlation = best_correlation(self.limits) if self.correlated else Correlation()
        multiplier = self.multiplier or 0
        if self.epsilon:
            deviation = _SPARE_NOISE * gaussian_deviation(self.epsilon, self.delta)
            multiplier = deviation * correlation.sensitivity(self.limits)
        return Guarantee(self.limits, correlation, multiplier, self.delta)


def gaussian_deviation(epsilon: float, delta: float) -> float:
    """Compute the noise at which one Gaussian mechanism of sensitivity 1 spends ε."""
    _require_accountant()
    from dp_accounting import get_sigma_gaussian

    return float(get_sigma_gaussian(epsilon, delta))


def _require_accountant() -> None:
    require_extra("privacy", "dp_accounting", needed_by="Differential privacy")
