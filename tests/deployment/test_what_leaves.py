"""What phones give away and what they can read, between real programs."""

import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support.processes import NETWORK, PHONES, TINY, fedkeys, free_port, metrics, summary, wait_until
from support.screen import Screen

from fedkeys.broker.client.address import Address
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.messages import Progress, RunState, Status, unseal
from fedkeys.deployment.terms import disclosure
from fedkeys.setup.brokers import read_logins

FLEET = PHONES | {"devices": 4, "dropout_rate": 0}
QUICK = NETWORK | {"max_examples": 5}


@contextmanager
def listening(port, login=None):
    """Collect every message of a run that a login may read."""
    heard, subscribed, client = [], [], Client(CallbackAPIVersion.VERSION2)
    if login:
        client.username_pw_set(login.username, login.password)
    client.on_message = lambda _client, _data, message: (
        message.topic.endswith("claims") or heard.append(message.payload)
    )
    client.on_connect = lambda *_: client.subscribe("fedkeys/#", 1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    try:
        wait_until(lambda: subscribed)
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()


def figures_among(heard):
    """Name the figures about text that the run's folder has, and that were heard too."""
    wait_until(lambda: any(b'"finished"' in payload for payload in heard))
    everything, last = b"".join(heard).decode(errors="replace"), metrics("run")[-1]
    assert f'"round":{last["round"]},"wanted"' in everything
    real = {name for name, value in last.items() if re.search("loss|accuracy|bits", name) and value}
    return {name for name in real if repr(last[name]) in everything} | {
        name for name in ("chars_trained", "chars_computed") if f'"{name}":{last[name]},' in everything
    }


@pytest.mark.parametrize("noise", [{}, {"dp_noise": 0.01, "dp_times": 3, "dp_gap": 1}])
def test_a_phones_login_reads_anothers_figures_only_in_a_run_without_noise(programs, mosquitto, noise):
    port = free_port()
    fedkeys("mosquitto-config", "broker", devices=2, port=port)
    programs.start(mosquitto, "-c", "broker/mosquitto.conf")
    url, login = f"mqtt://127.0.0.1:{port}", {"username": "coordinator", "password_file": "broker/coordinator.password"}
    with listening(port, read_logins(Path("broker/phones.logins"))["phone-0001"]) as heard:
        programs.fedkeys("spawn", **FLEET | {"devices": 1}, broker=url, logins="broker/phones.logins")
        programs.fedkeys("coordinator", **QUICK, **noise, **login, rounds=3, broker=url, out="run").ends_with(0)
        everything = {"train_loss", "cohort_accuracy", "chars_trained", "chars_computed"}
        assert figures_among(heard) == (set() if noise else everything)
    assert all(metrics("run")[-1][name] for name in everything)
    last = [each for _, each in map(unseal, heard) if isinstance(each, Progress)][-1]
    assert bool(last.curves.accuracy) != bool(noise)


def test_a_private_simulation_publishes_no_scores_either_and_its_watcher_says_so(programs, broker):
    with listening(broker.port) as heard, Screen("watch", broker=broker) as watcher:
        watcher.shows("Waiting for the coordinator")
        settings = TINY | QUICK | {"dp_noise": 0.01, "rounds": 2, "cohort": 3}
        programs.fedkeys("run", **settings, broker=broker, run_id="default", out="run").ends_with(0)
        watcher.shows("a private run publishes no scores", "spent", "The run has finished")
        heard[:] = [payload for payload in heard if b'"type":"report"' not in payload]  # no ACL hides them here
        assert metrics("run")[-1]["accuracy"] and not figures_among(heard)


def test_a_fleet_that_requires_masks_sits_out_a_plain_run_and_joins_a_masked_one(programs, broker):
    fleet = programs.fedkeys("spawn", **FLEET, min_cohort=4, broker=broker)
    with listening(broker.port) as heard:
        plain = programs.fedkeys("coordinator", **QUICK, broker=broker, out="plain").says("insist on masks")
        fleet.says("send nothing: this run doesn't mask reports")
        plain.die()
        small = programs.fedkeys("coordinator", "--secure", **QUICK, cohort=3, broker=broker, out="small")
        small.says("a round that sums 4"), fleet.says("this run sums 3 reports a round, and you require 4")
        small.die()
        assert not re.search(rb'"type":"(invite|report)"', b"".join(heard))
    programs.fedkeys("coordinator", "--secure", **QUICK, rounds=2, broker=broker, out="run").ends_with(0)
    fleet.ends_with(0)
    assert summary("run")["reported"] == 8


def test_a_contributor_is_told_what_leaves_and_why_nothing_has_and_lines_keep_their_terms(programs, broker):
    masked = programs.fedkeys("coordinator", "--secure", **QUICK, broker=broker, out="masked")
    with Screen("type", "--contribute", "--no-require-masks", broker=broker) as screen:
        screen.shows("Lines  Those that you enter", "Never the text", f"{broker}", "Masks  Yes", "Noise  None")
        screen.shows("· masked", "nothing to send: enter a line")
        screen.type("typed under masks\r").shows("1 line to send: masks need 3 phones online, and there is 1")
        masked.send_signal(signal.SIGINT)
        screen.shows("1 line to send: the coordinator has stopped")
        plain = programs.fedkeys("coordinator", **QUICK, rounds=1, broker=broker, out="plain")
        screen.shows("terms have changed. Unsent lines stay here (1)", "Masks  None", "· not masked")
        screen.type("open\r").shows("averaged in round 1", "nothing to send: the run is over")
        screen.leave()
    plain.ends_with(0)
    assert summary("plain")["chars_trained"] == len("open") + 1


def test_a_contributor_by_default_reports_only_under_masks(programs, broker):
    plain = programs.fedkeys("coordinator", **QUICK, broker=broker, out="plain")
    with Screen("type", "--contribute", broker=broker) as screen:
        screen.shows("Masks  Required")
        screen.type("hello\r").shows("1 line to send: this run doesn't mask reports, and you require masks")
        plain.says("insist on masks").die()
        assert not metrics("plain")
        programs.fedkeys("coordinator", "--secure", **QUICK, rounds=1, broker=broker, out="run")
        screen.shows("Masks  Yes", "subtract")
        programs.fedkeys("spawn", **FLEET | {"devices": 2}, broker=broker)
        screen.type("hello again\r").shows("your report was averaged in round 1")
        screen.leave()
    assert metrics("run")[0]["reported"] == 3


@pytest.mark.parametrize(
    ("status", "masks", "noise"),
    [
        ({}, "None", "None"),
        ({"private": True, "masked": False}, "None", "protects nobody"),
        ({"private": True, "masked": True, "epsilon": 7.9991}, "Yes", "ε = 8."),
    ],
)
def test_no_more_protection_is_claimed_than_the_coordinator_announces(status, masks, noise):
    broker = MqttBroker((Address("127.0.0.1", 1),))
    told = disclosure(Status(RunState.RUNNING, **status), 0, run_id="default", broker=broker, name="me")
    assert told["Masks"].startswith(masks) and noise in told["Noise"]


@pytest.mark.parametrize("study", [[], ["--dp-repeatable"]])
def test_only_noise_that_protects_is_announced_with_an_epsilon(programs, broker, study):
    with listening(broker.port) as heard:
        programs.fedkeys("coordinator", *study, **QUICK, dp_epsilon=8, broker=broker).says("Waiting for phones")
        status = wait_until(lambda: next((each for _, each in map(unseal, heard) if isinstance(each, Status)), None))
    assert status.private and status.epsilon == (None if study else pytest.approx(8, rel=0.01))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["spawn", "--min-cohort", "2"], "--min-cohort must be a whole number from 3"),
        (["type", "--require-masks"], "go with --contribute"),
        (["type", "--no-require-masks"], "go with --contribute"),
        (["type", "--contribute", "--no-require-masks", "--min-cohort", "4"], "can't go with --no-require-masks"),
    ],
)
def test_a_demand_that_means_nothing_is_refused(arguments, cause):
    result = fedkeys(*arguments)
    assert result.returncode == 2 and cause in result.stderr
