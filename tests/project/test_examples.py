"""Each example's `main`, at a small size. `phone.py` takes part in a run in test_deployment.py."""

import ast
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.processes import NETWORK, PATIENCE, PHONES, metrics

import fedkeys
from fedkeys.models.weights import Architecture, flatten, initial_weights, load_weights

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = fedkeys.Config(**PHONES, rounds=4, cohort=3, max_examples=8, broker="memory", dropout_rate=0)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_needs_only_public_names(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "fedkeys"}
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert used <= set(fedkeys.__all__)
    assert [each for each in imports if "fedkeys" in each] == ["import fedkeys"] * bool(used)


def test_selection_invites_the_newcomer_and_then_the_highest_loss():
    script = example("selection")
    phones = [fedkeys.Candidate(name, 1, 1, 1.0, 64, loss) for name, loss in zip("abc", (2.0, None, 3.0), strict=True)]
    assert [each.phone for each in script["highest_loss"](phones, 2, np.random.default_rng(0))] == ["b", "c"]
    assert script["main"](replace(SMALL, **NETWORK)).replaced == ["selection"]


def test_the_server_step_moves_each_weight_by_the_rate_or_not_at_all():
    summary = example("server_step")["main"](replace(SMALL, **NETWORK, rounds=1, server_lr=0.25))
    start = flatten(initial_weights(Architecture(4, 8), 0, gain=2))
    moved = flatten(load_weights(summary.folder / "model.safetensors")) - start
    assert set(moved.round(4)) == {-0.25, 0, 0.25}


def test_under_the_availability_model_rounds_happen_only_at_night():
    summary = example("availability")["main"](replace(SMALL, **NETWORK, pause=3 * 3_600))
    hours = [each["simulated_seconds"] / 3_600 for each in metrics(summary.folder)]
    assert [int(hour) for hour in hours] == [0, 22, 25, 46]


def test_the_other_network_learns_and_types():
    summary = example("network")["main"](replace(SMALL))
    assert metrics(summary.folder)[-1]["train_loss"] < metrics(summary.folder)[0]["train_loss"] - 1
    assert fedkeys.Keyboard.load(summary.folder).next_chars("thank")[0][0] in " etao"


def test_onnxruntime_alone_finishes_a_word(small_run):
    command = [sys.executable, EXAMPLES / "onnx_alone.py", small_run / "keyboard.onnx", "thank yo"]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == "thank you\n"


def test_tensorboard_gets_the_curves_and_the_scripts_own_measure():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    summary = example("tensorboard_curves")["main"](replace(SMALL, **NETWORK))
    board = EventAccumulator("runs/tensorboard").Reload()
    losses = [each["train_loss"] for each in metrics(summary.folder)]
    assert [point.value for point in board.Scalars("train_loss")] == pytest.approx(losses)
    assert [point.step for point in board.Scalars("question_accuracy")] == [2, 4]


def test_the_counting_example_finds_the_shares_within_its_noise():
    script, config = example("message_lengths"), fedkeys.Config(**PHONES, broker="memory", dropout_rate=0)
    summary = script["main"](replace(config, dp_epsilon=500))
    texts = fedkeys.load_texts(config).values()
    people = sum(script["on_phone"]({}, text.training)["people"] for text in texts)
    assert summary.secure
    assert 0 < abs(summary.result["people"] - people).max() < 6 * summary.result["noise"] < 0.3
