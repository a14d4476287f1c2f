"""Frozen tensors, a start that fills only some, a script's own loss, and what a server step can learn."""

import csv
import runpy
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.federation import Federation, trained
from support.processes import metrics
from support.processes import summary as summary_in
from support.screen import Screen
from support.small_fleet import ANY_NETWORK, FLEET, small
from torch.nn.functional import cross_entropy

import fedkeys
from fedkeys import Algorithm, LocalResult, simulate
from fedkeys.broker.protocol.limits import CHUNK_BYTES
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.transfers import Assembly, announce, cut
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.models.network import Network
from fedkeys.models.public_start import PUBLIC_WEIGHTS
from fedkeys.models.weights import Architecture, flatten, load_weights, shapes_of

EXAMPLES = Path(__file__).parents[2] / "examples"
LSTM = Architecture(4, 8)
TRAINABLE = 4 * 8 * (4 + 8 + 2)
FROZEN = LSTM.size - TRAINABLE


def only_the_lstm():
    network = Network(LSTM).requires_grad_(False)
    network.lstm.requires_grad_(True)
    return network


def own(**changes):
    return fedkeys.Config(**ANY_NETWORK | {"algorithm": "fedavg"} | changes)


def table(folder, name):
    return list(csv.DictReader(Path(folder, name).read_text().splitlines()))


def weights_of(summary):
    return load_weights(summary.folder / "model.safetensors")


@given(st.sampled_from([0, 1, CHUNK_BYTES, CHUNK_BYTES + 1]), st.sampled_from([1, CHUNK_BYTES, 2 * CHUNK_BYTES + 5]))
def test_a_broadcast_completes_the_model_of_a_phone_that_has_its_frozen_bytes(frozen, rest):
    data = np.random.default_rng(0).bytes(frozen + rest)
    transfer, chunks = announce(data, Encoding.FP32, frozen), cut(data, 0, frozen_size=frozen)
    assert sum(len(chunk.data) for chunk in chunks) == rest
    returning, new = Assembly(transfer), Assembly(transfer)
    assert returning.begin_with(data[:frozen]) and [returning.add(chunk) for chunk in chunks][-1] == data
    assert new.begin_with(bytes(255 - byte for byte in data[:frozen])) == (not frozen)
    assert [new.add(chunk) for chunk in reversed(cut(data, 0, new.missing, frozen))][-1] == data


def test_a_phone_gets_lost_frozen_chunks_again_and_keeps_them_for_the_next_round():
    federation = Federation("a", frozen={"embedding.weight", "output.weight"})
    federation.settle()
    federation.tick(1)
    while not any(b'"chunk"' in payload for *_, payload in federation.in_flight):
        federation.deliver()
    assert federation.in_flight.pop(0)[1] == federation.topics.down("a")
    federation.wait(1)
    assert not federation.work
    federation.wait(10)
    federation.finish("a", trained(federation.work["a"].invite, np.ones(federation.size - 2 * 258), 1))
    federation.settle()
    before = federation.coordinator.state.bytes_down
    work = federation.open_round().work["a"]
    assert federation.coordinator.state.bytes_down - before == 4 * (federation.size - 2 * 258)
    received = decode_model(work.invite.model, work.model_data)
    assert [name for name, tensor in received.items() if not tensor.any()] == ["embedding.weight", "output.weight"]


@pytest.mark.parametrize("close", ["deadline", "buffered"])
def test_frozen_tensors_go_down_once_and_never_up_as_phones_come_and_go_and_through_a_resume(close):
    config = own(close=close, rounds=16)
    whole = simulate(config, network=only_the_lstm)
    rows = table(whole.folder, "assignments.csv")
    assert whole.dropped and {int(row["bytes_up"]) for row in rows} == {0, 4 * TRAINABLE}
    for phone in {row["phone"] for row in rows}:
        first, *later = (int(row["bytes_down"]) for row in rows if row["phone"] == phone)
        assert first == 4 * (FROZEN + TRAINABLE) and set(later) <= {4 * TRAINABLE}
    simulate(replace(config, out="run"), network=only_the_lstm, stop_when=lambda record: record.round == 7)
    again = simulate(fedkeys.Config(out="run", resume=True), network=only_the_lstm)
    assert (again.weights_sha256, again.bytes_down) == (whole.weights_sha256, whole.bytes_down)


@pytest.mark.parametrize(
    ("settings", "most_bytes"),
    [
        ({"secure": True}, 4 * TRAINABLE + 72),
        ({"dp_noise": 1, "dp_times": 8, "dp_gap": 1}, 4 * TRAINABLE),
        ({"dp_noise": 1, "dp_times": 8, "dp_gap": 1, "secure": True}, 4 * TRAINABLE + 72),
        ({"algorithm": "scaffold"}, 8 * TRAINABLE),
        ({"algorithm": "quantised"}, TRAINABLE),
        ({"algorithm": "top-k"}, TRAINABLE),
        ({"algorithm": "ditto", "aggregator": "krum"}, 4 * TRAINABLE),
    ],
)
def test_frozen_tensors_neither_travel_up_nor_move_whatever_else_is_asked(settings, most_bytes):
    start = simulate(small(rounds=1))
    summary = simulate(own(init=start.folder, rounds=3, **settings), network=only_the_lstm)
    assert 0 < max(int(row["bytes_up"]) for row in table(summary.folder, "assignments.csv")) <= most_bytes
    first, last = weights_of(start), weights_of(summary)
    assert all(np.array_equal(first[name], last[name]) != name.startswith("lstm") for name in first)


def test_a_start_fills_the_tensors_that_match_and_names_the_others():
    start = simulate(small(rounds=1, layers=2))
    with pytest.warns(UserWarning) as said:
        still = Algorithm(client_update=lambda _: LocalResult({}))
        config = own(init=start.folder, rounds=1, algorithm=None)
        summary = simulate(config, network=lambda: Network(Architecture(5, 8)), algorithm=still)
    left, unused = (str(each.message) for each in said if "no match" in str(each.message))
    assert left.endswith("made them: embedding.weight, lstm.weight_ih_l0.") and "lstm.weight_hh_l1" in unused
    first, last = weights_of(start), weights_of(summary)
    assert sum(np.array_equal(first[name], last[name]) for name in last) == len(last) - 2
    assert summary.start["bits_per_char"] == summary.bits_per_char
    with warnings.catch_warnings(action="error", category=UserWarning):
        simulate(small(init=start.folder, rounds=1))


def test_a_start_with_no_tensor_that_matches_is_refused():
    with pytest.raises(fedkeys.InputError, match=r"No tensor in .* It holds .*lstm.weight_hh_l0"):
        simulate(own(init="public"), network=Renamed)


class Renamed(torch.nn.Module):
    state_size = 16

    def __init__(self):
        super().__init__()
        self.base = Network(LSTM)

    def forward(self, tokens, state):
        return self.base(tokens, state)


@pytest.mark.filterwarnings("ignore:init has no match")
def test_the_lora_example_improves_on_the_public_start_with_under_a_tenth_of_the_upload():
    script = runpy.run_path(str(EXAMPLES / "lora.py"))
    summary = script["main"](own(algorithm=None, init="public", rounds=4, client_lr=None, batch_size=None))
    assert summary.bits_per_char < summary.start["bits_per_char"] - 0.1
    assert max(int(row["bytes_up"]) for row in table(summary.folder, "assignments.csv")) < Architecture().size / 10
    shapes = shapes_of(dict(script["Lora"]().named_parameters()))
    tuned = load_weights(summary.folder / "model.safetensors", shapes)
    assert all(np.array_equal(tuned[name], tensor) for name, tensor in load_weights(PUBLIC_WEIGHTS).items())


def test_a_separate_fleet_and_a_keyboard_download_frozen_tensors_once(programs, broker):
    shutil.copy(EXAMPLES / "lora.py", "lora.py")
    code = {"network": "lora:Lora", "broker": broker}
    coordinator = programs.fedkeys("coordinator", init="public", rounds=4, deadline=100, cohort=1, **code, out="run")
    coordinator.says("on_output.down")
    with Screen("type", "--contribute", "--no-require-masks", profile="me", **code) as screen:
        screen.shows("model of round 0")
        screen.type("one line\r").shows("averaged in round 1")
        screen.shows("model of round 1")
        screen.leave()
    programs.fedkeys("spawn", **FLEET | {"devices": 1, "dropout_rate": 0}, **code)
    coordinator.ends_with(0)
    whole = [int(row["bytes_down"]) > Architecture().size for row in table("run", "assignments.csv")]
    assert whole == [False, True, False, False]  # the keyboard had fetched them to type on
    assert summary_in("run")["reported"] == 4


def smoothed(logits, targets):
    return cross_entropy(logits, targets, label_smoothing=0.5)


@pytest.mark.parametrize("algorithm", ["fedavg", "scaffold"])
def test_the_cross_entropy_as_ones_own_loss_gives_the_usual_run(algorithm):
    config = small(algorithm=algorithm, batch_size="all", window=4, examples="messages", rounds=3)
    usual, given = simulate(replace(config, train_precision="fp32")), simulate(config, loss=cross_entropy)
    np.testing.assert_allclose(flatten(weights_of(given)), flatten(weights_of(usual)), atol=1e-4)
    assert given.replaced == ["loss"]


def test_a_loss_steers_the_gradient_by_keyword_and_by_name_while_scores_stay_cross_entropy():
    Path("mine.py").write_text(
        "import fedkeys, torch\n"
        "MINE = fedkeys.Algorithm(loss=lambda *pair: torch.nn.functional.cross_entropy(*pair, label_smoothing=0.5))"
    )
    usual = simulate(small(algorithm="fedavg", train_precision="fp32"))
    keyword, by_name = simulate(small(algorithm="fedavg"), loss=smoothed), simulate(small(algorithm="mine:MINE"))
    assert keyword.weights_sha256 == by_name.weights_sha256 and keyword.bits_per_char > usual.bits_per_char + 0.3
    negative = simulate(small(algorithm="fedavg"), loss=lambda *pair: cross_entropy(*pair) - 1_000)
    losses = [[each["train_loss"] for each in metrics(run.folder)] for run in (negative, usual)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_loss_reaches_ones_own_network():
    runs = [simulate(own(rounds=2), network=only_the_lstm, loss=loss) for loss in (smoothed, None)]
    assert runs[0].weights_sha256 != runs[1].weights_sha256


@pytest.mark.parametrize(
    ("settings", "loss", "cause"),
    [
        ({}, lambda *pair: cross_entropy(*pair, reduction="none"), "loss must return the mean"),
        ({}, lambda *pair: cross_entropy(*pair).item(), "loss must return the mean"),
        ({"kernel": "native"}, smoothed, "not with the native kernel"),
        ({"workers": "ray"}, smoothed, "must import your loss"),
    ],
)
def test_a_loss_that_cannot_work_is_told_why(settings, loss, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        simulate(small(**settings), loss=loss)


def test_a_server_step_gets_the_counts_that_it_has_arguments_for():
    seen = []

    def both(change, memory, step, reports, *, phones):
        seen.append((reports, phones))
        return change, memory

    def with_a_constant(change, memory, step, phones=635):
        assert phones == 635
        return change, memory

    summary = simulate(small(dropout_rate=0.6), server_step=both)
    assert seen == [(each["reported"], 12) for each in metrics(summary.folder) if each["reported"]]
    assert len(set(seen)) > 1
    assert simulate(small(dropout_rate=0.6), server_step=with_a_constant).weights_sha256 == summary.weights_sha256


def test_phones_csv_has_each_phones_amount_of_text():
    config = small(rounds=1, devices=15)
    expected = [sum(len(each.encode()) + 1 for each in text.training) for text in fedkeys.load_texts(config).values()]
    assert [int(row["training_chars"]) for row in table(simulate(config).folder, "phones.csv")] == expected
