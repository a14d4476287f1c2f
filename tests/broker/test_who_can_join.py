"""The brokers that fedkeys starts let in their owner alone, and no password goes where it could be read."""

import asyncio
import re
import signal
from pathlib import Path

import psutil
import pytest
from support.party import Party
from support.processes import TINY, free_port

from fedkeys.broker.client import mqtt
from fedkeys.broker.client.address import Address, Login
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.client.owner import password_file
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerRefused
from fedkeys.broker.server.launch import LAUNCHERS, embedded_broker


@pytest.fixture(params=LAUNCHERS)
def kind(request):
    if request.param == "mosquitto":
        request.getfixturevalue("mosquitto")
    return request.param


def connect(address, login=None):
    async def dial():
        (await MqttBroker((address,), login).dial("c", None, print)).close()

    asyncio.run(dial())


def greeting_without_a_login(address):
    (stranger := Party(address)).close()
    return stranger.greeting


def test_a_runs_broker_lets_in_only_the_watch_that_it_prints(programs, kind):
    run = programs.fedkeys("run", **TINY, rounds=10**6, max_examples=2, broker=kind, out="run").says("round 1:")
    arguments = re.search(r"another terminal: \S*fedkeys (.*)", run.output)[1].split()
    address = Address.parse(arguments[2])
    assert greeting_without_a_login(address) == "Not authorized"
    with pytest.raises(BrokerRefused, match="refused the login"):
        connect(address, Login("owner", "a guess"))
    watcher = programs.fedkeys(*arguments).says("averaged")

    file = password_file(address.port)
    password = file.read_text()
    assert not file.stat().st_mode & 0o077
    for process in (psutil.Process(run.pid), *run.children()):
        assert password not in str([process.cmdline(), process.environ()])
    run.send_signal(signal.SIGINT)
    run.ends_with(130), watcher.ends_with(0)
    assert not file.exists()
    assert not [path for path in Path().rglob("*") if path.is_file() and password.encode() in path.read_bytes()]


@pytest.mark.parametrize(("flags", "greeting"), [([], "Not authorized"), (["--open"], "Success")])
def test_the_broker_command_is_closed_unless_it_is_opened(programs, kind, flags, greeting):
    address = Address("127.0.0.1", free_port())
    server = programs.fedkeys("broker", *flags, broker=kind, port=address.port).says("listening")
    assert greeting_without_a_login(address) == greeting
    connect(Address("localhost", address.port), Login("a-name-without-a-password"))
    server.terminate()
    server.ends_with(0)


def test_a_broker_that_starts_again_has_a_new_password_and_one_that_missed_it_tries_again(monkeypatch):
    port = free_port()
    with embedded_broker(port) as first:
        pass
    with embedded_broker(port) as second:
        assert second.password != first.password
        found = iter([(each.address, Login("owner", each.password)) for each in (first, second)])
        monkeypatch.setattr(mqtt, "as_owner", lambda *_: next(found))
        with pytest.raises(BrokerAbsent, match="only just started"):
            connect(second.address)


def test_without_a_cache_a_runs_broker_stays_closed_and_the_command_says_why(programs, monkeypatch):
    Path("a file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("a file").absolute()))
    with embedded_broker() as running:
        connect(running.address, Login("owner", running.password))
        assert greeting_without_a_login(running.address) == "Not authorized"
    programs.fedkeys("broker", port=0).says("Can't write").ends_with(2)


@pytest.mark.parametrize("host", ["broker.invalid", "192.0.2.1", "127.0.0.1.invalid"])
def test_no_password_is_sent_to_another_host_in_the_clear(host):
    """Nothing is dialled here."""
    login, here = Login("alice", "hunter2"), (Address("localhost", 1), Address("::1", 1), Address("127.0.0.2", 1))
    with pytest.raises(BrokerRefused, match="in the clear"):
        MqttBroker((*here, Address(host, 1883)), login)
    MqttBroker(here, login), MqttBroker((Address(host, 8883, tls=True),), login), MqttBroker((Address(host, 1883),))
