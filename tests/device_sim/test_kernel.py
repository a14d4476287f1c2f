"""The native kernel against the plain torch loop, and the local work built on both."""

import platform
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.processes import TINY, fedkeys

from fedkeys.algorithms import algorithm_named
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config import Config
from fedkeys.config.defaults import fold, with_defaults
from fedkeys.config.facts import Facts
from fedkeys.config.file import read_config
from fedkeys.config.parts import Parts
from fedkeys.cpu import fastest_precision
from fedkeys.device_sim.training.batches import Batches, plan_batches
from fedkeys.device_sim.training.client_update import train_locally
from fedkeys.device_sim.training.compiler import compiled_kernel
from fedkeys.device_sim.training.engine import INTEGERS, Engine, usable_engine
from fedkeys.device_sim.training.native import LONGEST_SCORED, Kernel, NativeGradient
from fedkeys.device_sim.training.plain import TorchGradient
from fedkeys.models.inference import OnnxModel
from fedkeys.models.network import Network
from fedkeys.models.public_start import PUBLIC_WEIGHTS
from fedkeys.models.scores import Score, score_messages
from fedkeys.models.weights import Architecture, flatten, load_weights

torch.set_num_threads(1)


def assert_agrees_with_torch(kernel, architecture, lengths, tolerance):
    rng = np.random.default_rng(0)
    spread = 0.5 / architecture.hidden**0.5
    weights = architecture.unflatten(np.float32(spread * rng.standard_normal(architecture.size)))
    examples = [rng.integers(257, size=length + 1) for length in lengths]
    native, plain = (architecture.unflatten(np.ones(architecture.size, np.float32)) for _ in range(2))
    nats = NativeGradient(architecture, kernel)(weights, examples, 30.0, native)
    assert nats == pytest.approx(
        TorchGradient(Network(architecture), bf16=False)(weights, examples, 30.0, plain), rel=tolerance
    )
    for name in weights:
        np.testing.assert_allclose(native[name], plain[name], atol=tolerance * np.abs(plain[name]).max(), err_msg=name)


TOLERANCES = {"fp32": 1e-4, "int16": 5e-3, "bf16": 2e-2, "int8": 0.15}


@pytest.mark.parametrize("precision", TOLERANCES)
@settings(max_examples=15)
@given(
    st.builds(Architecture, st.integers(1, 40), st.integers(1, 70), st.integers(1, 3)),
    st.lists(st.integers(1, 12), min_size=1, max_size=20),
)
def test_the_native_gradient_is_torchs_for_any_shape(compiler, precision, architecture, lengths):
    assert_agrees_with_torch(Kernel(compiled_kernel(precision)), architecture, lengths, TOLERANCES[precision])


@pytest.mark.parametrize("precision", TOLERANCES)
def test_it_holds_where_matrices_span_several_blocks(compiler, precision):
    kernel = Kernel(compiled_kernel(precision))
    assert_agrees_with_torch(kernel, Architecture(33, 288), [15] * 60 + [7, 2], TOLERANCES[precision])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
@pytest.mark.parametrize(("precision", "lanes"), [("fp32", 4), ("int16", 4), ("int16", 16), ("int8", 4)])
def test_it_holds_with_the_tiles_of_other_cpus(compiler, precision, lanes):
    kernel = Kernel(compiled_kernel(precision, ("-march=x86-64", "-O1", f"-DLANES={lanes}")))
    assert_agrees_with_torch(kernel, Architecture(5, 39, 2), [9, 4, 4, 1] * 40, TOLERANCES[precision])


@pytest.mark.parametrize("precision", INTEGERS)
@pytest.mark.parametrize("size", [0, 1e-12, 1, 1e12])
def test_integer_sums_hold_where_they_are_largest(compiler, precision, size):
    # Equal lines are the worst case for overflow, and equal values all round the same way.
    for depth in (1, 2, 511, 512, 1025):
        left = np.full((7, depth), -size, np.float32)
        for right in (left.T, np.ascontiguousarray(left.T)):
            product = Kernel(compiled_kernel(precision)).product(left, right)
            np.testing.assert_allclose(product, depth * size**2, rtol=2e-3)


@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 1024), st.integers(1, 70), st.sampled_from("CF"), st.sampled_from("CF"))
def test_in_int8_whole_numbers_up_to_127_multiply_exactly(compiler, rows, depth, columns, left_order, right_order):
    rng = np.random.default_rng(0)
    left, right = rng.integers(-127, 128, (rows, depth)), rng.integers(-127, 128, (depth, columns))
    left[:, 0] = right[0] = 127  # so that no line is scaled
    operands = left.astype(np.float32, order=left_order), right.astype(np.float32, order=right_order)
    np.testing.assert_array_equal(Kernel(compiled_kernel("int8")).product(*operands), left @ right)


@pytest.mark.parametrize("order", "CF")
def test_in_int8_small_gradients_beside_a_large_one_still_add_up(compiler, order):
    # Each small value is under half of what a byte's 1 stands for, and together they outweigh the large one.
    left = np.random.default_rng(0).uniform(-0.003, 0, (200, 1000)).astype(np.float32, order=order)
    left[:, 0] = 1
    product = Kernel(compiled_kernel("int8")).product(left, np.ones((1000, 3), np.float32))
    assert product.mean() == pytest.approx(left.sum(axis=1).mean(), abs=0.03)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("tensor", ["lstm.bias_ih_l0", "lstm.weight_hh_l0", "output.weight"])
def test_weights_that_are_not_finite_give_a_loss_that_is_not(compiler, precision, tensor):
    architecture = Architecture(2, 3)
    weights, gradient = (architecture.unflatten(np.zeros(architecture.size, np.float32)) for _ in range(2))
    weights[tensor][0] = np.nan
    native = NativeGradient(architecture, Kernel(compiled_kernel(precision)))
    assert np.isnan(native(weights, [np.array([1, 2, 3])], 1.0, gradient))


@pytest.mark.parametrize("precision", INTEGERS)
def test_a_run_in_integers_goes_on_in_floats_under_torch(compiler, precision):
    fedkeys("run", **TINY, rounds=1, broker="memory", train_precision=precision, out="run")
    assert read_config(Path("run/config.toml")).train_precision == precision
    assert fedkeys("run", "--resume", out="run", rounds=2, kernel="torch").returncode == 0
    assert read_config(Path("run/config.toml")).train_precision == fastest_precision(but=INTEGERS)


@pytest.mark.parametrize(
    ("features", "tuned", "textbook", "under_torch"),
    [
        ("sse2", "fp32", "fp32", "fp32"),
        ("avx2", "int16", "int16", "fp32"),
        ("avx2 avx512f", "fp32", "fp32", "fp32"),
        ("avx2 avx512f avx512_vnni", "int8", "int16", "fp32"),
        ("avx2 avx512f avx512_vnni avx512_bf16", "int8", "bf16", "bf16"),
    ],
)
def test_auto_suits_the_cpu_and_takes_int8_only_with_the_compact_wire(
    compiler, monkeypatch, features, tuned, textbook, under_torch
):
    Path("cpuinfo").write_text(f"flags : {features}")
    monkeypatch.setattr("fedkeys.cpu.Path", lambda _: Path("cpuinfo"))
    for module in ("config.defaults", "device_sim.training.engine"):
        monkeypatch.setattr(f"fedkeys.{module}.fastest_precision", fastest_precision.__wrapped__)
    assert with_defaults(Config()).train_precision == tuned
    assert with_defaults(Config(algorithm="fedavg")).train_precision == textbook
    for name, expected in {"tuned": tuned, "fedavg": textbook}.items():
        as_an_object = Parts(algorithm=algorithm_named(name))
        assert fold(Config(), Facts(as_an_object)).train_precision == expected
    assert usable_engine(Engine("torch", tuned), print).precision == under_torch


def test_without_a_compiler_torch_trains_and_the_run_says_so(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "no C compiler called no-such-compiler" in fedkeys("run", **TINY, kernel="native").stderr
    assert "Training with torch" in fedkeys("run", **TINY, rounds=1, broker="memory", out="run").stdout
    assert read_config(Path("run/config.toml")).kernel == "torch"


@pytest.mark.parametrize(("work", "expected"), [({}, -1.0), ({"proximal": 1.0}, -0.75), ({"clip": 1e-3}, None)])
def test_two_steps_down_a_steady_slope(work, expected):
    def slope(_weights, _examples, scale, gradient):
        for tensor in gradient.values():
            tensor += scale
        return 3.0

    architecture, batches = Architecture(1, 1), Batches([[np.array([1, 2])]] * 2, 1, 2, 1)
    start = np.ones(architecture.size, np.float32)
    end, loss = train_locally(slope, architecture.unflatten(start), batches, LocalWork(learning_rate=0.5, **work))
    assert flatten(end) - start == pytest.approx(expected or -1e-3 / architecture.size**0.5, rel=1e-2)
    assert loss == 3


@pytest.mark.parametrize(("budget", "chars", "weight", "steps"), [(25, 30, 30, 1), (250, 250, 100, 8)])
def test_timed_work_goes_on_until_its_budget_is_used(budget, chars, weight, steps):
    batches = plan_batches([b"x" * 99], LocalWork(window=10, batch_size=4), np.random.default_rng(0), budget)
    assert (batches.chars, batches.weight, len(batches.steps), batches.text) == (chars, weight, steps, 100)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_kernel_scores_as_the_onnx_file_does(compiler, precision):
    weights, native = load_weights(PUBLIC_WEIGHTS), NativeGradient(Architecture(), Kernel(compiled_kernel(precision)))
    words, rng = b"see you at the station later then what did she say about it all".split(), np.random.default_rng(0)
    messages = [b"", "café?".encode(), *(b" ".join(rng.choice(words, length)) for length in [700, *range(1, 30)])]
    ours = native.score(weights, messages)
    theirs = score_messages(OnnxModel.from_weights(weights, int8=False), messages)
    assert ours.symbols == theirs.symbols > LONGEST_SCORED
    assert (ours.correct, ours.bits) == pytest.approx(
        (theirs.correct, theirs.bits), rel=min(TOLERANCES[precision], 0.02)
    )
    assert native.score(weights, []) == Score()
