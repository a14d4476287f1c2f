"""The real Mosquitto, with the configuration that `fedkeys mosquitto-config` writes."""

import asyncio
import socket
from dataclasses import dataclass
from pathlib import Path

import pytest
import trustme
from support.processes import NETWORK, PATIENCE, PHONES, TINY, fedkeys, free_port, metrics, wait_until

from fedkeys.broker.client.address import Address, Login, tls_context
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.errors import BrokerRefused
from fedkeys.setup.brokers import read_logins

CERTIFICATES = {"ca_file": "ca.pem", "cert_file": "client.pem"}
COORDINATOR = CERTIFICATES | {"username": "coordinator", "password_file": "broker/coordinator.password"}


@dataclass
class Secured:
    start: object
    address: Address
    process: object = None

    def restart(self):
        if self.process:
            self.process.die()
        self.process = self.start()

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex((self.address.host, self.address.port)) == 0

        wait_until(listening, lambda: self.process.output)

    def dial(self, login, client_id, inbox=None, certificate="client.pem", authority="ca.pem"):
        broker = MqttBroker((self.address,), login, tls_context(authority, certificate, None))
        return broker.dial(client_id, None, lambda _topic, payload: inbox.append(payload))


@pytest.fixture
def secured(programs, mosquitto):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path("client.pem")
    tls = {"cert_file": "server.pem", "key_file": "server.pem", "client_ca_file": "ca.pem"}
    assert fedkeys("mosquitto-config", "broker", devices=14, port=port, **tls).returncode == 0
    broker = Secured(lambda: programs.start(mosquitto, "-c", "broker/mosquitto.conf"), Address("127.0.0.1", port, True))
    broker.restart()
    return broker


def password(name):
    return Path(f"broker/{name}.password").read_text().strip()


def test_a_phone_publishes_only_as_itself_and_reads_no_other_phones_reports(secured):
    async def exchange():
        logins, heard, overheard = read_logins(Path("broker/phones.logins")), [], []
        coordinator = await secured.dial(Login("coordinator", password("coordinator")), "c", heard)
        await coordinator.subscribe("fedkeys/r/#")
        impostor = await secured.dial(logins["phone-0001"], "phone-0002", overheard)
        await impostor.subscribe("#")
        for topic in ("up/phone-0002", "down/phone-0002", "status", "model", "claims", "up/phone-0001"):
            impostor.publish(f"fedkeys/r/{topic}", topic.encode())
        await impostor.flush()
        honest = await secured.dial(logins["phone-0002"], "honest")
        honest.publish("fedkeys/r/up/phone-0002", b"a report")
        await honest.flush()
        coordinator.publish("fedkeys/r/down/phone-0002", b"not for you")
        coordinator.publish("fedkeys/r/down/phone-0001", b"for you")
        async with asyncio.timeout(PATIENCE):
            while b"for you" not in overheard or b"a report" not in heard:
                await asyncio.sleep(0.01)
        for link in (coordinator, impostor, honest):
            link.close()
        return heard, overheard

    assert asyncio.run(exchange()) == ([b"up/phone-0001", b"a report"], [b"for you"])
    assert {path.stat().st_mode & 0o077 for path in Path("broker").iterdir()} == {0}


def test_refusals_say_why_and_show_no_secret(secured, monkeypatch):
    watcher = Login("watcher", password("watcher"))
    with pytest.raises(BrokerRefused, match="can't be trusted"):
        asyncio.run(secured.dial(watcher, "w", authority=None))
    uncertified = fedkeys("watch", broker=secured.address, ca_file="ca.pem")
    assert uncertified.returncode == 2
    assert "certificate" in uncertified.stderr.lower()
    watch = {**CERTIFICATES, "broker": secured.address, "username": "watcher"}
    assert "FEDKEYS_PASSWORD" in fedkeys("watch", **watch).stderr
    Path("hashed").write_text("watcher:$7$101$salt$hash\n")
    assert "list of hashes" in fedkeys("watch", **watch, password_file="hashed").stderr
    monkeypatch.setenv("FEDKEYS_PASSWORD", "hunter2")
    for command, settings in (("run", TINY), ("watch", {})):
        done = fedkeys(command, **settings, **CERTIFICATES, broker=secured.address, username="watcher")
        assert done.returncode == 2
        assert "refused the login of 'watcher'" in done.stderr
        assert "hunter2" not in done.stdout + done.stderr
    monkeypatch.setenv("FEDKEYS_PASSWORD", watcher.password)
    done = fedkeys("coordinator", **CERTIFICATES, broker=secured.address, username="watcher")
    assert done.returncode == 2
    assert "ACL doesn't let this login" in done.stderr


def test_the_configuration_queues_a_large_fleets_check_ins_for_a_busy_coordinator(secured):
    async def check_in_while_it_is_busy():
        heard = []
        coordinator = await secured.dial(Login("coordinator", password("coordinator")), "c", heard)
        await coordinator.subscribe("fedkeys/r/up/+")
        phone = await secured.dial(read_logins(Path("broker/phones.logins"))["phone-0001"], "p")
        loop = asyncio.get_running_loop()
        loop.remove_reader(coordinator._socket)
        for _ in range(1_500):
            phone.publish("fedkeys/r/up/phone-0001", b"here")
        await phone.flush()
        loop.add_reader(coordinator._socket, coordinator._read)
        while len(heard) < 1_000:
            await asyncio.sleep(0.01)
        phone.publish("fedkeys/r/up/phone-0001", b"last")
        while b"last" not in heard:
            await asyncio.sleep(0.01)
        phone.close(), coordinator.close()
        return len(heard)

    assert asyncio.run(asyncio.wait_for(check_in_while_it_is_busy(), PATIENCE)) == 1_501


def test_a_refused_subscription_says_so():
    async def refuse(reader, writer):
        await reader.read(1_000)
        writer.write(b"\x20\x02\x00\x00")
        subscribe = await reader.read(1_000)
        writer.write(b"\x90\x03" + subscribe[2:4] + b"\x80")
        writer.close()

    async def subscribe():
        async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
            link = await MqttBroker((Address(*server.sockets[0].getsockname()),)).dial("c", None, print)
            await link.subscribe("some/topic")

    with pytest.raises(BrokerRefused, match="refused a subscription to some/topic"):
        asyncio.run(subscribe())


def test_fifty_rounds_finish_while_every_part_is_killed_and_restarted(secured, programs):
    def coordinator(*arguments, rounds):
        settings = (
            NETWORK | COORDINATOR | {"rounds": rounds, "pause": 0.1, "cohort": 14, "max_examples": 4, "out": "run"}
        )
        return programs.fedkeys("coordinator", *arguments, **settings, broker=secured.address)

    def fleet(shard):
        settings = PHONES | CERTIFICATES | {"logins": "broker/phones.logins", "dropout_rate": 0, "shard": shard}
        return programs.fedkeys("spawn", **settings, broker=secured.address)

    def after_a_round_with_both_fleets():
        done = len(metrics("run"))
        wait_until(lambda: any(each["reported"] > 7 for each in metrics("run")[done + 1 :]), lambda: leader.output)

    # The run has no end until the last restart, so however slowly a part comes back, there are rounds left for it.
    leader, fleets = coordinator(rounds=10**6), [fleet("1/2"), fleet("2/2")]
    after_a_round_with_both_fleets()
    secured.restart()
    after_a_round_with_both_fleets()
    for each in fleets:
        each.die()
    fleets = [each.says("is there") for each in (fleet("1/2"), fleet("2/2"))]
    after_a_round_with_both_fleets()
    leader.die()
    rounds = max(50, len(metrics("run")) + 20)
    for survivor in (coordinator("--resume", rounds=rounds), *fleets):
        survivor.ends_with(0)
    assert [each["round"] for each in metrics("run")] == list(range(1, rounds + 1))
    assert metrics("run")[-1]["reported"] == 14
    written = [path.read_bytes() for path in (*Path().glob("*.log"), *Path("run").rglob("*")) if path.is_file()]
    secrets = [password("coordinator"), *(each.password for each in read_logins(Path("broker/phones.logins")).values())]
    assert not [secret for secret in secrets if secret.encode() in b"".join(written)]
