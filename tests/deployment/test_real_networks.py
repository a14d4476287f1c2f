"""A coordinator behind a slow link, or on a strict broker. Everything is on loopback."""

import asyncio
import itertools
import socket
import sys
from pathlib import Path

import pytest
from support.processes import NETWORK, PHONES, TINY, fedkeys, free_port, metrics, wait_until
from support.proxy import Proxy
from support.scripted_phones import check_in_and_fall_silent, scripted_phones

import fedkeys as api
from fedkeys.broker.client import mqtt, outbox
from fedkeys.broker.client.address import Address
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.client.reconnecting import ReconnectingLink


@pytest.fixture
def strict(programs, mosquitto):
    """Starts Mosquitto with one more line of configuration."""

    def start(line):
        port = free_port()
        Path("strict.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n{line}\n")
        programs.start(mosquitto, "-c", "strict.conf")

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening)
        return Address("127.0.0.1", port)

    return start


def test_a_slow_link_to_the_coordinator_carries_nothing_twice(programs, broker):
    # The uploads that round 1 doesn't wait for hold round 2's first answers up for over four seconds.
    with Proxy(broker, rate=15_000) as proxy, scripted_phones(broker, 8):
        slow = {"embedding": 8, "hidden": 32, "cohort": 2, "over_select": 4, "rounds": 2, "out": "run"}
        programs.fedkeys("coordinator", **slow, broker=proxy).ends_with(0)
    first, second = metrics("run")
    size = first["bytes_down"] / first["invited"]
    assert (first["reported"], second["reported"]) == (2, 2)
    assert second["bytes_down"] == size * (first["invited"] + second["invited"])
    assert second["bytes_up"] <= size * (first["invited"] + 2)


def test_a_phone_whose_one_chunk_takes_longer_than_its_patience_moves_it_once(programs, broker):
    with Proxy(broker, rate=4_000) as proxy, scripted_phones(proxy, 1):
        programs.fedkeys("coordinator", embedding=8, hidden=32, rounds=1, broker=broker, out="run").ends_with(0)
    [record] = metrics("run")
    assert record["reported"] == 1
    assert 16_000 < record["bytes_down"] == record["bytes_up"] < proxy.bytes_out < 1.5 * record["bytes_up"]
    assert "deadline =" not in Path("run/config.toml").read_text()


def test_a_given_deadline_that_is_too_short_for_the_link_is_named(programs, broker):
    with Proxy(broker, rate=4_000) as proxy, scripted_phones(proxy, 1):
        short = programs.fedkeys("coordinator", embedding=8, hidden=32, rounds=1, deadline=5, broker=broker)
        short.says("The deadline of 5 s is too short for the links").says("No report was averaged").ends_with(1)
    assert "Try it" not in short.output


class Quotas:
    """AWS IoT's: one retained message a second on a topic, and 100 messages a second on a connection."""

    def __init__(self):
        self.passed = []

    def __call__(self, new):
        lately = [each for each in self.passed[-200:] if each.at > new.at - 1]
        over = sum(each.connection == new.connection for each in lately) >= 100
        over |= new.retain and any(each.retain and each.topic == new.topic for each in lately)
        self.passed += [] if over else [new]
        return over


def test_a_run_finishes_inside_the_quotas_of_a_broker_that_throttles_in_silence(programs, broker):
    with Proxy(broker, swallows=Quotas()) as proxy:
        coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=6, broker=proxy, out="run")
        coordinator.says("Waiting for phones")
        wait_until(lambda: sum(each.topic.endswith("progress") for each in proxy.published) > 3)
        assert not proxy.swallowed
        with scripted_phones(broker, 150):  # more welcomes than a second allows
            coordinator.says("as if over a quota").ends_with(0)
    assert [each["reported"] for each in metrics("run")[-2:]] == [10, 10]
    assert {(each.connection, each.retain) for each in proxy.swallowed} == {(2, False)}  # the first holds the claim


def test_a_link_redials_when_no_acknowledgement_comes(broker, monkeypatch):
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.5)

    async def publish_until_heard(proxy):
        heard, dial = asyncio.Queue(), MqttBroker((Address.parse(str(proxy)),)).dial
        link = ReconnectingLink(
            dial, "c", ["t"], lambda _, payload: heard.put_nowait(payload), on_up=lambda: link.publish("t", b"hello")
        )
        keeper = asyncio.create_task(link.keep_connected())
        try:
            return await asyncio.wait_for(heard.get(), 60)
        finally:
            keeper.cancel()
            link.close()

    with Proxy(broker, swallows=lambda publish: publish.connection == 1) as proxy:
        assert asyncio.run(publish_until_heard(proxy)) == b"hello"
    assert len(proxy.swallowed) == 1


def test_a_link_outlives_a_download_longer_than_its_keepalive_and_shows_that_it_is_alive(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "KEEPALIVE_SECONDS", 1)

    async def download(proxy):
        heard = asyncio.Queue()
        slow = await MqttBroker((Address.parse(str(proxy)),)).dial("slow", None, lambda _, data: heard.put_nowait(data))
        await slow.subscribe("t")
        sender = await MqttBroker((broker,)).dial("sender", None, print)
        sender.publish("t", bytes(20_000))
        await asyncio.sleep(2)
        sent_midway = proxy.bytes_out
        assert len(await asyncio.wait_for(heard.get(), 30)) == 20_000
        assert proxy.bytes_out > sent_midway
        slow.close(), sender.close()

    with Proxy(broker, rate=4_000) as proxy:
        asyncio.run(download(proxy))


def test_a_chunk_is_not_sent_again_while_its_copy_waits(broker):
    async def publish(proxy):
        link = await MqttBroker((Address.parse(str(proxy)),)).dial("c", None, print)
        for copies in (3, 1):
            for _ in range(copies):
                link.publish("t", bytes(10_000))
            await link.flush()
        link.close()

    with Proxy(broker) as proxy:
        asyncio.run(publish(proxy))
    assert len(proxy.published) == 2


def test_late_joiners_need_no_retained_messages(programs, strict):
    broker = strict("retain_available false")
    coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=2, broker=broker).says("Waiting for phones")
    watcher = programs.fedkeys("watch", broker=broker).says("is there")
    for program in (programs.fedkeys("spawn", **PHONES, broker=broker), coordinator, watcher):
        program.ends_with(0)
    assert "round 2: averaged" in watcher.output


def test_the_example_phone_needs_none_either(programs, strict):
    broker = strict("retain_available false")
    coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=1, broker=broker).says("Waiting for phones")
    Path("said.txt").write_text("hello there\n")
    phone = programs.start(sys.executable, Path(__file__).parents[2] / "examples/phone.py", "said.txt", broker.port)
    phone.says("round 1: averaged").ends_with(0)
    coordinator.ends_with(0)


@pytest.mark.parametrize(("limit", "command"), [("message_size_limit", "coordinator"), ("max_packet_size", "run")])
def test_a_smaller_size_limit_is_found_at_the_start(strict, limit, command):
    broker = strict(f"{limit} 65536")
    done = fedkeys(command, **(PHONES if command == "run" else {}), broker=broker, out="run")
    assert done.returncode == 2
    assert "not one of 120,250 bytes" in done.stderr
    assert not metrics("run")


def test_a_network_that_fits_a_smaller_size_limit_runs(programs, strict):
    broker = strict("message_size_limit 65536")
    with scripted_phones(broker, 1):
        programs.fedkeys("coordinator", **NETWORK, rounds=1, broker=broker).ends_with(0)


def test_a_simulation_that_averages_nothing_fails():
    with pytest.raises(api.RunError, match=r"No report was averaged in 2 rounds.*a longer deadline"):
        api.simulate(api.Config(**TINY, rounds=2, deadline=0.01, broker="memory"))


def test_no_round_is_empty_after_200_silent_names_join(programs, broker):
    with scripted_phones(broker, 15):
        programs.fedkeys("coordinator", **NETWORK, rounds=10**6, deadline=6, pause=0.1, broker=broker, out="run")
        wait_until(lambda: len(metrics("run")) > 2)
        check_in_and_fall_silent(broker, 200)

        def since_they_joined():
            return list(itertools.dropwhile(lambda each: each["online"] <= 15, metrics("run")))

        wait_until(lambda: len(since_they_joined()) > 5)
    assert all(each["reported"] for each in since_they_joined())
