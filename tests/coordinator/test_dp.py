"""The accounting, and that the noise is the noise accounted for."""

import math
import sys
from itertools import combinations, pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fedkeys import Config, LocalWork
from fedkeys.aggregators.interface import Terms, Total
from fedkeys.aggregators.memory import Memory
from fedkeys.aggregators.noised import Noised, gaussians
from fedkeys.aggregators.privacy.accounting import Guarantee, Noise
from fedkeys.aggregators.privacy.correlation import Correlation, best_correlation
from fedkeys.aggregators.privacy.ledger import Ledger
from fedkeys.aggregators.privacy.participation import Limits, Participation
from fedkeys.aggregators.sum import Mean, Sum
from fedkeys.errors import InputError, RunError

KEY = bytes(range(32))
# The mechanism in google-parfait/federated-compute, fcp/confidentialcompute/python/accounting_test.py.
GOOGLES = Correlation(
    (0.9999999999921251, 0.9944453083640997, 0.8985923474607591, 0.4912001418098778),
    (0.0070314825502323835, 0.10613806907600574, 0.1898159060327625, 0.1966594748073734),
)


def rho(guarantee):
    """The whole run as zero-concentrated DP, which is how Gboard's guarantees are published."""
    return 0.5 * (guarantee.correlation.sensitivity(guarantee.limits) / guarantee.noise_multiplier) ** 2


def matrix(correlation, rounds):
    """C, entry by entry from its definition."""

    def entry(lag):
        buffers = zip(correlation.decays, correlation.scales, strict=True)
        return sum(scale * decay ** (lag - 1) for decay, scale in buffers) if lag > 0 else float(lag == 0)

    return np.array([[entry(row - column) for column in range(rounds)] for row in range(rounds)])


def calibrated_to(epsilon, delta, limits):
    return Noise(epsilon, None, delta, 1.0, limits, cohort=1).guarantee()


def by_privacy_loss(guarantee, rounds):
    """ε by another method than the product's: the distribution of the privacy loss."""
    from dp_accounting import GaussianDpEvent
    from dp_accounting.pld import PLDAccountant

    deviation = guarantee.noise_multiplier / guarantee.correlation.sensitivity(replace(guarantee.limits, rounds=rounds))
    accountant = PLDAccountant(value_discretization_interval=min(1, 1 / deviation) * max(1, deviation**-2) / 1_000)
    return accountant.compose(GaussianDpEvent(deviation)).get_epsilon(guarantee.delta)


class Averager:
    """Noises given sums, and divides them by a cohort of ten."""

    def __init__(self, guarantee, participation=None, length=5):
        self.memory, self.length = Memory(guarantee=guarantee, participation=participation), length
        self.noised = Noised(Sum(), Noise(None, 1.0, guarantee.delta, 0.5, guarantee.limits, cohort=10))
        self.noised.ledger = Ledger.new(KEY)
        self.noised.start(self.memory)
        self.may_invite = self.noised.admits

    def release(self, round, total, phones):
        self.noised.open(Terms({"change": (self.length,)}, LocalWork()))
        self.noised.inner.close = lambda _: Total(total, 1, phones)
        return Mean(self.noised).close(round).change


@pytest.fixture(scope="module")
def guarantee():
    return calibrated_to(4.0, 1e-6, Limits(rounds=12, times=2, separation=4))


@settings(max_examples=60)
@given(
    st.integers(1, 10),
    st.integers(1, 5),
    st.integers(1, 11),
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 0.33)), max_size=3),
)
def test_sensitivity_is_the_worst_of_all_allowed_ways_to_take_part(rounds, times, separation, buffers):
    correlation = Correlation(tuple(decay for decay, _ in buffers), tuple(scale for _, scale in buffers))
    whole = matrix(correlation, rounds)
    worst = max(
        np.linalg.norm(whole[:, chosen].sum(axis=1))
        for count in range(1, times + 1)
        for chosen in combinations(range(rounds), count)
        if all(after - before >= separation for before, after in pairwise(chosen))
    )
    assert correlation.sensitivity(Limits(rounds, times, separation)) == pytest.approx(worst)


def test_a_correlation_outside_the_theorem_is_refused():
    for decays, scales in [((1.1,), (0.5,)), ((0.5, 0.5), (0.6, 0.6)), ((0.5,), (-0.1,))]:
        with pytest.raises(ValueError, match="never rises"):
            Correlation(decays, scales)


def test_rho_agrees_with_googles_worked_example():
    assert rho(Guarantee(Limits(100, 2, 50), GOOGLES, 1.0, 1e-10)) == pytest.approx(3.17226586, abs=1e-7)


def test_epsilon_agrees_with_the_published_analytic_gaussian():
    """diPLSlib's documentation of Balle and Wang 2018: ε = 1 and δ = 1e-5 take a deviation of 3.7306316."""
    # Four rounds of independent noise have a sensitivity of 2.
    published = Guarantee(Limits(4, 4, 1), Correlation(), 2 * 3.730631634944469, 1e-5)
    assert published.spent(4) == pytest.approx(1, abs=1e-8) and by_privacy_loss(published, 4) == pytest.approx(
        1, abs=1e-4
    )


def test_epsilon_agrees_with_gboards_first_private_model():
    """google-research/federated, dp_ftrl/blogpost_supplemental_privacy_accounting.ipynb.

    Noise of 7 gives ρ = 0.81, so a squared sensitivity of 79, and ε = 8.90 at δ = 1e-10 by way of Rényi DP.
    """
    from dp_accounting import ZCDpEvent
    from dp_accounting.rdp import RdpAccountant

    gboard = Guarantee(Limits(79, 79, 1), Correlation(), 7.0, 1e-10)
    assert round(rho(gboard), 2) == 0.81
    assert RdpAccountant().compose(ZCDpEvent(rho(gboard))).get_epsilon(1e-10) == pytest.approx(8.90, abs=0.005)
    assert 8.4 < by_privacy_loss(gboard, gboard.limits.rounds) < 8.90  # Rényi DP gives away a little


@pytest.mark.parametrize(
    ("epsilon", "delta"), [(0.01, 1e-12), (0.01, 0.1), (1, 1e-5), (8, 1e-10), (99, 1e-6), (1e4, 1e-6)]
)
def test_calibrated_noise_spends_just_under_the_epsilon_asked_for(epsilon, delta):
    calibrated = calibrated_to(epsilon, delta, Limits(20, 3, 5))
    assert 0.99 * epsilon < calibrated.spent(20) <= epsilon
    assert by_privacy_loss(calibrated, 20) == pytest.approx(calibrated.spent(20), rel=0.01)


def test_epsilon_grows_by_the_round_as_the_accountant_says(guarantee):
    spent = [guarantee.spent(rounds) for rounds in range(13)]
    assert spent[0] == 0 and all(before < after for before, after in pairwise(spent))
    assert by_privacy_loss(guarantee, 5) == pytest.approx(spent[5], rel=1e-4)


def test_a_resume_may_not_pass_the_epsilon_asked_for(guarantee):
    assert guarantee.extended(12, 4.0) == guarantee
    assert guarantee.extended(30, None).spent(30) > 4
    with pytest.raises(InputError, match="promised ε = 4"):
        guarantee.extended(30, 4.0)


def test_the_noise_has_the_scale_and_correlation_that_were_accounted_for(guarantee):
    average, total = Averager(guarantee, length=40_001), np.linspace(-1, 1, 40_001)
    noise = np.array([average.release(round, total, set()) - total / 10 for round in range(1, 13)])
    # The accountant was told that C times the sums gets independent noise of this deviation.
    independent = matrix(guarantee.correlation, 12) @ (10 * noise) / (0.5 * guarantee.noise_multiplier)
    assert independent @ independent.T / 40_001 == pytest.approx(np.eye(12), abs=0.025)
    assert independent.std() == pytest.approx(1, rel=0.004)
    assert np.corrcoef(noise[:2])[0, 1] < -0.2
    expected = 0.5 * guarantee.noise_multiplier * guarantee.correlation.error(guarantee.limits.rounds) / 10
    assert np.sqrt(np.square(noise.cumsum(axis=0)).mean()) == pytest.approx(expected, rel=0.01)


def test_the_draws_are_gaussian_and_independent():
    from scipy.stats import kstest

    draws = gaussians(KEY, 1, 200_000)
    assert kstest(draws, "norm").pvalue > 0.01 and np.mean(draws**4) == pytest.approx(3, rel=0.03)
    for other in (np.roll(draws, 1), np.roll(draws, 100_000), gaussians(bytes(32), 1, 200_000)):
        assert abs(np.corrcoef(draws, other)[0, 1]) < 0.02


def test_a_resume_goes_on_with_the_same_noise(guarantee):
    first = Averager(guarantee)
    for round in (1, 2, 4):
        first.release(round, np.ones(5), {f"phone-{round}"})
    checkpoint = msgspec.msgpack.encode((first.memory.guarantee, first.memory.participation))
    resumed = Averager(*msgspec.msgpack.decode(checkpoint, type=tuple[Guarantee, Participation]))
    assert not resumed.may_invite("phone-2", 5)
    assert np.array_equal(resumed.release(5, np.ones(5), set()), first.release(5, np.ones(5), set()))


def test_a_dropped_rounds_noise_comes_with_the_next(guarantee):
    every, zeros = Averager(guarantee), np.zeros(5)
    both = every.release(1, zeros, set()) + every.release(2, zeros, set())
    assert Averager(guarantee).release(2, zeros, set()) == pytest.approx(both, abs=1e-6)


def test_nothing_is_released_outside_the_limits(guarantee):
    average, zeros = Averager(guarantee), np.zeros(5)
    first = average.release(1, zeros, {"a"})
    again = Averager(guarantee)
    again.noised.ledger = average.noised.ledger
    assert np.array_equal(again.release(1, np.ones(5), {"b"}), first)  # no second sum under that noise
    assert [average.may_invite("a", round) for round in (2, 4, 5)] == [False, False, True]
    for round, phones in [(13, set()), (4, {"a", "b"})]:
        with pytest.raises(RunError):
            average.release(round, zeros, phones)
    average.release(5, zeros, {"a", "b"})
    assert not average.may_invite("a", 12) and average.may_invite("b", 9)


def test_the_search_beats_independent_noise_and_matches_googles_mechanism():
    limits = Limits(2_000, 5, 400)
    ours, googles, independent = (
        each.sensitivity(limits) * each.error(2_000) for each in (best_correlation(limits), GOOGLES, Correlation())
    )
    assert ours < 1.02 * googles and ours < independent / 5


@pytest.mark.parametrize("name", ["dp_epsilon", "dp_noise", "dp_delta", "dp_times", "dp_gap"])
@pytest.mark.parametrize("value", [0, 1e-13, math.nan, 10**10])
def test_impossible_targets_are_named(name, value):
    with pytest.raises(InputError, match=f"{name} must be"):
        Config(**{name: value})


def test_a_missing_accountant_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    with pytest.raises(InputError, match=r'install .*"dp-accounting>='):
        calibrated_to(1.0, 1e-6, Limits(10, 1, 1))
