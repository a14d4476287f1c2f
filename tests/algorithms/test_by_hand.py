"""Each built-in algorithm and aggregator, against numbers worked out by hand.

The model has two weights, and a batch is a pair of targets. Its loss is half the squared distance to them, so its
gradient is the weights less the targets. The learning rate is 1/2.
"""

import numpy as np
import pytest

from fedkeys import Config, LocalTask, LocalWork, RoundResult, Update
from fedkeys.aggregators import AGGREGATORS
from fedkeys.algorithms import ALGORITHMS, SERVER_STEPS

NAMES = ("base.weight", "head.weight")


def arrays(*values):
    return {name: np.float32([value]) for name, value in zip(NAMES, values, strict=False) if value is not None}


def values(named):
    return [float(named[name][0]) if name in named else None for name in NAMES]


def towards_targets(weights, batch):
    return {name: weights[name] - target for name, target in zip(NAMES, batch, strict=True)}


def task(model, batches, gradient=towards_targets, broadcast=(), state=(), **work):
    named = {"model": arrays(*model), "broadcast": arrays(*broadcast), "state": arrays(*state)}
    work = LocalWork(learning_rate=0.5, **work)
    return LocalTask(**named, batches=batches, gradient=gradient, loss=None, work=work, phone="a", round=1, rng=None)


def run(name, *arguments, **keywords):
    return ALGORITHMS[name].client_update(task(*arguments, **keywords))


def test_fedavg_goes_half_the_way_to_each_target():
    """The first weight goes 0, 2, 5, and the second 2, 1, -1.5."""
    result = run("fedavg", (0, 2), [(4, 0), (8, -4)])
    assert (values(result.change), result.extras, result.state) == ([5, -3.5], {}, {})


def test_a_step_is_clipped_by_the_norm_of_the_whole_gradient():
    """The gradient (-3, -4) has norm 5, so a clip of 1 leaves (-0.6, -0.8)."""
    assert values(run("fedavg", (0, 0), [(3, 4)], clip=1.0).change) == pytest.approx([0.3, 0.4])
    assert values(run("fedavg", (0, 0), [(3, 4)], clip=6.0).change) == [1.5, 2]


def test_fedprox_pulls_the_second_step_back():
    """After the first step the distance is (2, -1). The second gradient, (-6, 5), gains half of that."""
    assert values(run("fedprox", (0, 2), [(4, 0), (8, -4)], proximal=0.5).change) == [4.5, -3.25]


def test_scaffold_corrects_each_step_and_keeps_the_mean_gradient():
    """c - c_i is (-2, 2). The gradients are (-4, 2) at (0, 2), and (-5, 4) at (3, 0), and it ends at (6.5, -3)."""
    result = run("scaffold", (0, 2), [(4, 0), (8, -4)], broadcast=(1, 1), state=(3, -1))
    assert values(result.change) == [6.5, -5]
    assert values(result.state) == [-4.5, 3]
    assert values(result.extras) == [-4.5 - 3, 3 + 1]


def test_scaffold_begins_as_fedavg_and_a_phone_without_text_keeps_its_state():
    assert values(run("scaffold", (0, 2), [(4, 0), (8, -4)]).change) == [5, -3.5]
    assert values(run("scaffold", (0, 2), [], broadcast=(1, 1), state=(3, -1)).state) == [3, -1]


def test_scaffolds_server_keeps_the_mean_over_all_phones_as_the_fleet_grows():
    broadcast, means = {}, []
    for total, phones in [((8, -4), 4), ((4, 4), 4), ((4, 8), 8)]:
        result = RoundResult(model={}, change={}, extras=arrays(*total), broadcast=broadcast, reports=2, phones=phones)
        broadcast = ALGORITHMS["scaffold"].broadcast(result)
        means.append(values(broadcast))
    assert means == [[8 / 4, -4 / 4], [12 / 4, 0 / 4], [16 / 8, 8 / 8]]


def through_both_layers(weights, target):
    """Here the prediction is base × head, so that each layer's gradient depends on the other."""
    base, head = (weights[name] for name in NAMES)
    return dict(zip(NAMES, (base * head - target) * np.array([head, base]), strict=True))


def test_fedper_trains_the_base_under_its_own_head_and_sends_only_the_global_one():
    """With base 1, its own head of 2 errs by -1, and then at (2, 2.5) by 1.

    The global head of 1 stays on base 1. It errs by -2, and then at 2 by -2 again.
    """
    result = run("fedper", (1, 1), [3, 4], through_both_layers, state=(None, 2))
    assert values(result.change) == [2 - 2.5 / 2 - 1, 2]
    assert values(result.state) == [None, 2.5 - 2 / 2]
    assert values(ALGORITHMS["fedper"].personal_model(task((7, 8), [], state=(None, 1.5)))) == [7, 1.5]
    assert values(ALGORITHMS["fedper"].personal_model(task((7, 8), []))) == [7, 8]


def test_ditto_sends_fedavgs_change_and_pulls_its_own_model_towards_the_global_one():
    """From (8, 0) the gradient (4, 0) gains (4, -1). From (4, 0.5) the gradient (-4, 4.5) gains (2, -0.75)."""
    result = run("ditto", (0, 2), [(4, 0), (8, -4)], state=(8, 0), proximal=0.5)
    assert (values(result.change), values(result.state)) == ([5, -3.5], [5, -1.375])
    assert values(ALGORITHMS["ditto"].personal_model(task((0, 2), [], state=(5, -1)))) == [5, -1]
    assert values(run("ditto", (0, 2), [(4, 0), (8, -4)], proximal=0.5).state) == [4.5, 2 - 3.25]


CHANGES = [(0, 9), (1, 1), (2, 0), (6, 2), (-100, 100)]


@pytest.mark.parametrize(
    ("name", "trim", "count", "expected"),
    [
        ("median", 0, 5, [1, 2]),
        ("median", 0, 4, [1.5, 1.5]),
        ("trimmed-mean", 0.2, 5, [(0 + 1 + 2) / 3, (1 + 2 + 9) / 3]),
        ("trimmed-mean", 0.2, 4, [1.5, 1.5]),  # one at least is trimmed
        ("trimmed-mean", 0, 4, [9 / 4, 12 / 4]),
        # To its two nearest, (1, 1) has 2 + 26, (2, 0) has 2 + 20, and (6, 2) has 20 + 26.
        ("krum", 0.2, 5, [2, 0]),
        # With no faulty one allowed for, the third nearest counts too: 65 more for (1, 1), and 85 for (2, 0).
        ("krum", 0, 5, [1, 1]),
        *((name, 0.49, 1, [0, 9]) for name in ("median", "trimmed-mean", "krum")),
    ],
)
def test_an_aggregator_ignores_the_outlier_and_its_weight(name, trim, count, expected):
    updates = [Update(f"p{index}", 10.0**index, arrays(*change)) for index, change in enumerate(CHANGES[:count])]
    assert values(AGGREGATORS[name](Config(trim=trim)).combine(updates)) == expected


def test_muon_brings_the_singular_values_near_one_and_leaves_the_rest_to_adam():
    """The first matrix has singular values 4 and 3, or 0.8 and 0.6 once its norm is 1. The second has only the 3.

    Five steps of s -> 3.4445 s - 4.775 s^3 + 2.0315 s^5 take 0.8 to 1.1192, and 0.6 to 0.7229. In the second round, the
    look-ahead is (0, 1) + 0.8 × (0.8 × (0.8, 0.6) + (0, 1)) = (0.512, 2.184), or (0.2282, 0.9736) at norm 1.
    """

    def five_steps(s):
        for _ in range(5):
            s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
        return s

    def matrix(first, second):
        return np.float32([[0, first], [-second, 0], [0, 0], [0, 0]])

    size = 0.2 * 4**0.5
    direction, memory = SERVER_STEPS["muon"][0]({"inner": matrix(4, 3), "bias": np.float32([5, -2])}, {}, 1)
    np.testing.assert_allclose(direction["inner"], size * matrix(1.1192, 0.7229), atol=1e-4)
    np.testing.assert_allclose(direction["bias"], [1, -1], atol=1e-4)

    direction, _ = SERVER_STEPS["muon"][0]({"inner": matrix(0, 3), "bias": np.float32([5, 2])}, memory, 2)
    np.testing.assert_allclose(direction["inner"], size * matrix(five_steps(0.228245), five_steps(0.973604)), atol=1e-3)
    # Adam's mean of the second bias is (0.8 × -0.4 + 0.4) / (1 - 0.8^2), and its spread is 2.
    np.testing.assert_allclose(direction["bias"], [1, 0.08 / 0.36 / 2], atol=1e-4)
