"""The network, its ONNX export, and its scores."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from support.small_model import SENTENCES

from fedkeys.algorithms import SERVER_STEPS
from fedkeys.algorithms.tuned import orthogonalised
from fedkeys.coordinator.tasks.training import rate_schedule
from fedkeys.models.export import export_onnx
from fedkeys.models.inference import OnnxModel
from fedkeys.models.network import Network, from_zero_state
from fedkeys.models.scores import score_messages
from fedkeys.models.symbols import stream, to_bytes
from fedkeys.models.weights import Architecture, initial_weights, load_weights


def in_torch(weights, tokens):
    network = Network(Architecture.of(weights))
    network.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
    return from_zero_state(network, torch.tensor(tokens)).detach().numpy()


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(("length", "batch"), [(1, 1), (7, 3), (90, 2)])
def test_onnx_agrees_with_torch_whole_and_a_character_at_a_time(layers, length, batch):
    rng, architecture = np.random.default_rng(0), Architecture(5, 12, layers)
    weights = architecture.unflatten(0.4 * rng.standard_normal(architecture.size, np.float32))
    model, tokens = OnnxModel.from_weights(weights, int8=False), rng.integers(258, size=(length, batch))
    expected, state = in_torch(weights, tokens), model.zero_state(batch)
    np.testing.assert_allclose(model.run(tokens, state)[0], expected, atol=1e-4)
    for time in range(length):
        logits, state = model.run(tokens[time : time + 1], state)
        np.testing.assert_allclose(logits[0], expected[time], atol=1e-4)


def test_the_int8_file_is_smaller_and_about_as_accurate(small_run):
    standard = initial_weights(Architecture(), 0)
    assert len(export_onnx(standard)) < min(1_000_000, len(export_onnx(standard, int8=False)) / 3)
    weights, messages = load_weights(small_run / "model.safetensors"), [each.encode() for each in SENTENCES]
    small, full = (score_messages(OnnxModel.from_weights(weights, int8=int8), messages) for int8 in (True, False))
    assert full.accuracy > 0.85
    assert small.accuracy == pytest.approx(full.accuracy, abs=0.01)
    assert small.bits_per_char == pytest.approx(full.bits_per_char, abs=0.01)


def test_scores_count_each_message_from_a_zero_state_with_its_closing_boundary(small_run):
    weights = load_weights(small_run / "model.safetensors")
    messages = [each.encode() for each in (*SENTENCES * 2, "thank you " * 30, "a")]
    correct = bits = 0
    for message in messages:
        tokens = np.array([256, *message, 256])
        logits = torch.tensor(in_torch(weights, tokens[:-1, None])[:, 0])
        correct += (logits.argmax(1).numpy() == tokens[1:]).sum()
        bits += torch.nn.functional.cross_entropy(logits, torch.tensor(tokens[1:]), reduction="sum") / math.log(2)
    score = score_messages(OnnxModel.from_weights(weights, int8=False), messages)
    assert (score.symbols, score.correct) == (sum(len(message) + 1 for message in messages), correct)
    assert score.bits == pytest.approx(float(bits), rel=1e-3)


def test_text_is_nfc_bytes_between_boundaries():
    assert stream([to_bytes("e\u0301"), b"\0"]).tolist() == [256, 0xC3, 0xA9, 256, 0, 256]


@pytest.mark.parametrize(
    ("name", "second_direction"),
    [
        ("sgd", 1.0),
        ("momentum", 0.9 * 2 + 1),
        ("adam", (0.09 * 2 + 0.1) / 0.19 / math.sqrt((0.0099 * 4 + 0.01) / 0.0199)),
        ("yogi", (0.09 * 2 + 0.1) / 0.19 / math.sqrt((0.01 * 4 + 0.01) / 0.0199)),
    ],
)
def test_server_steps_after_changes_of_two_and_one(name, second_direction):
    _, memory = SERVER_STEPS[name][0]({"w": np.float32([2])}, {}, 1)
    direction, _ = SERVER_STEPS[name][0]({"w": np.float32([1])}, memory, 2)
    assert direction["w"] == pytest.approx(second_direction, rel=1e-4)


@pytest.mark.parametrize("laid", [np.array, np.transpose])
def test_orthogonalising_keeps_the_directions_and_evens_out_their_sizes(laid):
    result = orthogonalised(laid(np.float32([[10, 0], [0, -0.3], [0, 0]])))
    np.testing.assert_allclose(result, laid([[1, 0], [0, -1], [0, 0]]), atol=0.35)


def test_orthogonalising_adds_no_direction_that_the_matrix_lacks():
    rng = np.random.default_rng(0)
    matrix = np.float32(rng.standard_normal((400, 2)) @ rng.standard_normal((2, 100)))
    sizes = np.linalg.svd(orthogonalised(matrix), compute_uv=False)
    assert sizes[1] > 0.6
    assert sizes[2] < 0.01


def test_the_server_rate_falls_over_the_closing_share():
    assert [rate_schedule(4, 8, 0.5)(number) for number in range(1, 9)] == [4, 4, 4, 4, 4, 3, 2, 1]
    assert rate_schedule(4, 8, 0)(8) == 4


def test_onnxruntime_is_told_not_to_report_before_it_loads():
    check = "import sys, os, fedkeys.models; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-P", "-c", check], env=clean).split() == [b"1", b"False"]
