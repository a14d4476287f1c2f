"""Extras under masks and under noise."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.small_fleet import small

import fedkeys
from fedkeys import Algorithm, LocalResult
from fedkeys.aggregators.privacy.accounting import gaussian_deviation
from fedkeys.algorithms.scaffold import ALGORITHM as SCAFFOLD

SIZE = 20_000
EVERYONE = {"close": "all", "over_select": 1, "dropout_rate": 0}


def sums_of(extras, bound, **settings):
    """Run phones that all send these extras and no change, and give what the server's broadcast got."""
    rounds = []
    algorithm = Algorithm(
        client_update=lambda task: LocalResult({}, extras={"x": extras}),
        extra_shapes=lambda shapes: {"x": extras.shape},
        extras_bound=bound,
        broadcast=lambda round: rounds.append(round) or {},
    )
    return fedkeys.simulate(small(**settings), algorithm=algorithm), rounds


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(("bound", "each"), [(None, [300, -400, 0.001]), (600, [300, -400, 0.001]), (5, [3, -4, 0])])
def test_extras_are_summed_within_their_bound_while_phones_drop_out(secure, bound, each):
    _, rounds = sums_of(np.array([300, -400, 0.001]), bound, secure=secure, rounds=4, max_examples=4)
    assert rounds
    for round in rounds:
        assert round.extras["x"] == pytest.approx(np.multiply(each, round.reports), abs=2e-4)


def test_masked_scaffold_ends_where_the_open_one_does():
    plain, masked = (fedkeys.simulate(small(algorithm="scaffold", secure=on, **EVERYONE)) for on in (False, True))
    without_extras = replace(SCAFFOLD, broadcast=lambda round: {})
    uncorrected = fedkeys.simulate(small(secure=True, **EVERYONE), algorithm=without_extras)
    assert masked.bits_per_char == pytest.approx(plain.bits_per_char, abs=0.001)
    assert abs(uncorrected.bits_per_char - plain.bits_per_char) > 0.01


@pytest.mark.parametrize("secure", [False, True])
def test_the_change_and_the_extras_together_get_the_noise_that_epsilon_needs(secure):
    private = {"dp_epsilon": 2, "dp_repeatable": True, "clip_norm": 0.5, "rounds": 1, "secure": secure}
    summary, [round] = sums_of(np.ones(SIZE), 3, **private, **EVERYONE)
    change = np.concatenate([each.ravel() for each in round.change.values()]) * round.reports
    # One phone moves each part by its bound. In units of the noise, that must be what one Gaussian allows.
    moved = math.hypot(0.5 / change.std(), 3 / round.extras["x"].std())
    assert 1 / moved == pytest.approx(gaussian_deviation(2, 1e-6), rel=0.03)
    assert summary.privacy["epsilon"] == pytest.approx(2, rel=0.001)


@pytest.mark.parametrize("secure", [False, True])
def test_under_noise_long_extras_count_as_their_bound(secure):
    private = {"dp_noise": 0.001, "dp_repeatable": True, "rounds": 1, "secure": secure}
    _, [round] = sums_of(np.array([3e4, -4e4]), 5, **private, **EVERYONE)
    assert round.extras["x"] == pytest.approx([3 * round.reports, -4 * round.reports], abs=0.05)


def test_extras_without_a_bound_get_no_noise_and_a_bound_must_be_a_number():
    with pytest.raises(fedkeys.InputError, match="states no extras_bound"):
        fedkeys.simulate(small(algorithm="scaffold", dp_noise=1))
    for bound in (0, math.inf, "1"):
        with pytest.raises(fedkeys.InputError, match="extras_bound must be a number"):
            Algorithm(extras_bound=bound)
