"""Whole runs, through the Python API."""

import asyncio
import itertools
import random
import sys
from collections import Counter

import numpy as np
import psutil
import pytest
import torch
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support.processes import TINY, metrics, wait_until

import fedkeys
from fedkeys.broker.client.memory import MemoryLink
from fedkeys.broker.protocol.messages import Gone, RunState, Status, unseal
from fedkeys.broker.protocol.topics import is_model_topic
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.config.options import SETTINGS
from fedkeys.models.network import Network, from_zero_state
from fedkeys.models.weights import Architecture, initial_weights, load_weights
from fedkeys.setup.facts import Texts
from fedkeys.simulation import transport

LIVELY = TINY | {"rounds": 6, "devices": 240, "max_examples": 10, "dropout_rate": 0.2, "broker": "memory"}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return fedkeys.simulate(fedkeys.Config(**LIVELY, out=tmp_path_factory.mktemp("reference")))


@pytest.mark.parametrize("settings", [{"algorithm": "fedsgd"}, {"algorithm": "fedavg", "batch_size": "all"}])
def test_one_round_with_everyone_is_one_central_full_batch_step(settings):
    everyone = {"fraction": 1, "dropout_rate": 0, "rounds": 1, "client_lr": 0.7, "train_precision": "fp32"}
    config = fedkeys.Config(**TINY, **everyone, **settings, broker="memory")
    summary = fedkeys.simulate(config)

    network, nats, count = Network(Architecture(4, 8, 1)), 0, 0
    network.load_state_dict({name: torch.tensor(each) for name, each in initial_weights(Architecture(4, 8), 0).items()})
    for text in Texts(config).of_phones():
        tokens = torch.tensor([256, *itertools.chain.from_iterable([*message, 256] for message in text.training)])
        for start in range(0, len(tokens) - 1, 80):
            window = tokens[start : start + 81]
            logits = from_zero_state(network, window[:-1, None])[:, 0]
            nats += torch.nn.functional.cross_entropy(logits, window[1:], reduction="sum")
            count += len(window) - 1
    (nats / count).backward()
    federated = load_weights(summary.folder / "model.safetensors")
    for name, parameter in network.named_parameters():
        np.testing.assert_allclose(federated[name], (parameter - 0.7 * parameter.grad).detach(), atol=2e-6)
    assert summary["chars_trained"] == count


def test_a_run_learns_and_its_folder_keeps_the_contract(reference):
    rounds = metrics(reference.folder)
    assert [each["round"] for each in rounds] == [1, 2, 3, 4, 5, 6]
    assert rounds[-1]["train_loss"] < rounds[0]["train_loss"] - 0.3
    assert [each["accuracy"] for each in rounds] == [*[None] * 5, reference["accuracy"]]
    assert {"wanted", "invited", "reported", "dropped", "late", "cohort_accuracy", "bits_per_char"} < rounds[0].keys()
    for key in ("wall_seconds", "simulated_seconds", "bytes_up", "bytes_down", "chars_trained", "chars_computed"):
        assert all(0 < earlier[key] < later[key] for earlier, later in itertools.pairwise(rounds))
    assert (reference["format"], reference["rounds"]) == (1, 6)
    assert reference["dropped"] > 0
    stored = read_config(reference.folder / "config.toml")
    left_out = with_defaults(stored).given().keys() - stored.given().keys()
    assert all(SETTINGS[name].applies for name in left_out)  # only those that some runs never read
    assert stored.train_precision in ("fp32", "bf16", "int16", "int8")


@pytest.mark.parametrize(("broker_kind", "workers"), [("embedded", 2), ("mosquitto", 3)])
def test_brokers_and_workers_change_no_bit(reference, broker_kind, workers, request):
    if broker_kind == "mosquitto":
        request.getfixturevalue("mosquitto")
    summary = fedkeys.simulate(fedkeys.Config(**LIVELY | {"broker": broker_kind, "workers": workers}))
    assert summary["weights_sha256"] == reference["weights_sha256"]


def test_lost_duplicated_and_delayed_messages_change_no_bit(reference, monkeypatch):
    chance, deliver = random.Random(0), MemoryLink.deliver

    def unreliably(link, topic, payload):
        for _ in range(chance.choice([0, 1, 1, 1, 2])):
            asyncio.get_running_loop().call_later(chance.random() / 500, deliver, link, topic, payload)

    monkeypatch.setattr(MemoryLink, "deliver", unreliably)
    monkeypatch.setattr(transport, "_WAITS", [0.003] * 1_000)
    assert fedkeys.simulate(fedkeys.Config(**LIVELY))["weights_sha256"] == reference["weights_sha256"]


def test_the_broker_delivers_each_model_once_however_many_phones_wait_for_it(monkeypatch):
    copies, deliver = Counter(), MemoryLink.deliver

    def counting(link, topic, payload):
        copies[payload] += is_model_topic(topic)
        deliver(link, topic, payload)

    monkeypatch.setattr(MemoryLink, "deliver", counting)
    summary = fedkeys.simulate(fedkeys.Config(**LIVELY))
    assert max(copies.values()) == 1
    assert summary["bytes_down"] > 2 * sum(len(payload) for payload in +copies) > 0


def test_another_seed_in_a_notebook_gives_another_model_and_stops_at_its_target(reference):
    async def cell():
        config = fedkeys.Config(**LIVELY | {"seed": 1, "rounds": 50}, target_accuracy=0.1)
        return fedkeys.simulate(config, on_round=seen.append)

    seen = []
    summary = asyncio.run(cell())
    assert summary["stopped"] == "target"
    assert summary["rounds"] == len(seen) < 50
    assert summary["accuracy"] >= 0.1
    assert seen[0].train_loss != metrics(reference.folder)[0]["train_loss"]


def test_a_script_may_exit_from_on_round_and_keeps_its_model(programs):
    script = (
        f"import fedkeys, sys; fedkeys.simulate(fedkeys.Config(**{TINY}, out='run'), on_round=lambda _: sys.exit(7))"
    )
    program = programs.start(sys.executable, "-c", script)
    wait_until(lambda: program.poll() is not None)
    assert program.returncode == 7
    assert fedkeys.Keyboard.load("run").next_chars("")


def test_500_phones_connect_at_once_and_no_text_is_on_the_wire(broker):
    traffic, subscribed = [], []
    spy = Client(CallbackAPIVersion.VERSION2)
    spy.on_message = lambda _client, _data, message: traffic.append(bytes(message.payload))
    spy.on_subscribe = lambda *_: subscribed.append(True)
    spy.connect(broker.host, broker.port)
    spy.subscribe("fedkeys/#", 1)
    spy.loop_start()
    wait_until(lambda: subscribed)

    def count_connections(_record):
        connections.append(sum(each.raddr[1:] == (broker.port,) for each in psutil.Process().net_connections()))

    connections = []
    config = fedkeys.Config(**TINY | {"devices": 500}, rounds=3, availability="always", broker=str(broker))
    summary = fedkeys.simulate(config, on_round=count_connections)
    wait_until(lambda: isinstance(last := unseal(traffic[-1])[1], Status) and last.state is RunState.FINISHED)
    spy.disconnect()
    spy.loop_stop()

    assert max(connections) >= 500
    everything = b"\0".join(traffic)
    assert len(everything) > summary["bytes_up"] > 0
    assert sum(isinstance(unseal(payload)[1], Gone) for payload in traffic) >= summary["dropped"] > 0
    on_the_wire = {everything[start : start + 16] for start in range(len(everything))}
    lines = [line for text in Texts(config).of_phones() for line in text.training + text.held_out]
    assert not [line for line in lines if len(line) >= 16 and line[:16] in on_the_wire]
