"""What one phone costs a real coordinator and a real Mosquitto. `python benchmarks/scale.py costs` runs this."""

import asyncio
import time
from pathlib import Path

import psutil
from rig import Program, Rig, connections_to, rounds, verdict

from fedkeys.broker.client.address import Address
from fedkeys.broker.client.link import Link
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.messages import CheckIn, Stamp, Welcome, seal, unseal
from fedkeys.broker.server.launch import allow_connections
from fedkeys.device_sim.fleet.fleet import phone_name
from fedkeys.device_sim.phone.machine import Phone

_STAMP = Stamp("default")
_AT_ONCE = 100
_IDLE_SECONDS = 3


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def _idle_share(process: psutil.Process) -> float:
    """Of one core, with no messages coming in."""
    before = _cpu(process)
    time.sleep(_IDLE_SECONDS)
    return (_cpu(process) - before) / _IDLE_SECONDS


class _IdlePhones:
    """Connections as phones make them, with a will and a subscription. They only check in."""

    def __init__(self, url: str) -> None:
        self._broker = MqttBroker((Address.parse(url),))
        self._welcomes: asyncio.Queue[None] = asyncio.Queue()
        self.links: dict[str, Link] = {}

    async def connect(self, count: int) -> None:
        for number in range(count):
            phone = Phone(phone_name(number), _STAMP)
            link = await self._broker.dial(phone.name, phone.will("c"), self._received)
            await link.subscribe(phone.topics.down(phone.name))
            self.links[phone.topics.up(phone.name)] = link

    async def check_in(self) -> None:
        """Returns when every one has been welcomed."""
        everyone = list(self.links.items())
        for start in range(0, len(everyone), _AT_ONCE):
            group = everyone[start : start + _AT_ONCE]
            for topic, link in group:
                link.publish(topic, seal(_STAMP, CheckIn("c")))
            async with asyncio.timeout(60):
                for _ in group:
                    await self._welcomes.get()

    def _received(self, _topic: str, payload: bytes) -> None:
        if isinstance(unseal(payload)[1], Welcome):
            self._welcomes.put_nowait(None)


def _coordinator(rig: Rig, url: str, out: Path, **settings: object) -> Program:
    program = rig.fedkeys("coordinator", broker=url, out=out, over_select=1, max_examples=1, window=8, **settings)
    rig.wait_until(lambda: "Waiting for phones" in program.output, program)
    return program


async def _costs_of_phones(rig: Rig, count: int, repeats: int) -> bool:
    server, url = rig.mosquitto()
    # Its one round stays open on a phone that never answers, so nothing but check-ins happens.
    program = _coordinator(rig, url, rig.folder / "idle", cohort=1, deadline=3600)
    broker = next(each for each in server.family() if each.name() == "mosquitto")
    coordinator, phones = psutil.Process(program.pid), _IdlePhones(url)
    await asyncio.sleep(2)  # it is still loading its model
    alone = await asyncio.to_thread(_idle_share, coordinator)
    before = [each.memory_info().rss for each in (broker, coordinator)]
    await phones.connect(count)
    await phones.check_in()
    idle = await asyncio.to_thread(_idle_share, coordinator)
    for name, process, was in zip(("broker", "coordinator"), (broker, coordinator), before, strict=True):
        print(f"{name} memory: {(process.memory_info().rss - was) / count:,.0f} bytes a phone, on {was / 1e6:.0f} MB")
    print(f"coordinator at rest: {alone:.1%} of a core alone, {idle:.1%} with {count:,} phones")
    began, cpu, broker_cpu = time.monotonic(), _cpu(coordinator), _cpu(broker)
    for _ in range(repeats):
        await phones.check_in()
    spent = _cpu(coordinator) - cpu - idle * (time.monotonic() - began)
    each, brokers = (1e6 * seconds / (count * repeats) for seconds in (spent, _cpu(broker) - broker_cpu))
    print(f"a check-in and its welcome: {each:.0f} µs of coordinator CPU, {brokers:.0f} µs of broker CPU")
    connected = connections_to(Address.parse(url).port)
    program.stop()
    for link in phones.links.values():
        link.close()
    server.stop()
    return verdict(f"{connected:,} connections were open, for {count:,} phones", connected > count)


def _costs_of_reports(rig: Rig, cohort: int) -> bool:
    """With the standard network. A report's CPU includes its invitation, and its share of the round's close."""
    url, out = rig.mosquitto()[1], rig.folder / "reports"
    program = _coordinator(rig, url, out, cohort=cohort, deadline=300)
    fleet = rig.fedkeys("spawn", broker=url, devices=cohort, availability="always", dropout_rate=0, time_scale=100_000)
    coordinator = psutil.Process(program.pid)
    rig.wait_until(lambda: any(each["reported"] == cohort for each in rounds(out)), program, fleet, every=0.02)
    first, cpu = len(rounds(out)), _cpu(coordinator)
    rig.wait_until(lambda: len(rounds(out)) >= first + 3, program, fleet, every=0.02)
    spent, (start, *since) = _cpu(coordinator) - cpu, rounds(out)[first - 1 :]
    reports = sum(each["reported"] for each in since)
    up, down = ((since[-1][key] - start[key]) / reports for key in ("bytes_up", "bytes_down"))
    print(
        f"an accepted report: {1e3 * spent / reports:.1f} ms of coordinator CPU; {up:,.0f} bytes up, {down:,.0f} down"
    )
    return verdict(f"{reports} reports in {len(since)} rounds of {cohort}", reports == cohort * len(since))


def costs(rig: Rig, quick: bool) -> bool:
    count = 300 if quick else 10_000
    allow_connections(count)
    return all([asyncio.run(_costs_of_phones(rig, count, repeats=3)), _costs_of_reports(rig, 10 if quick else 100)])
