"""Several brokers, large fleets and the choice of workers. benchmarks/ tries real NATS and Ray clusters."""

import asyncio
import socket
import sys
from contextlib import ExitStack

import psutil
import pytest
from support.processes import PHONES, free_port

from fedkeys import Config
from fedkeys.broker.client import reconnecting as steady
from fedkeys.broker.client.address import Address, parse_addresses
from fedkeys.broker.client.memory import MemoryBroker
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerRefused
from fedkeys.broker.server.launch import mosquitto_broker
from fedkeys.device_sim.workers.pools import open_pool
from fedkeys.device_sim.workers.ray_pool import ray_session
from fedkeys.errors import InputError


def connections_to(address):
    ours = psutil.Process().net_connections()
    return sum(each.raddr[1:] == (address.port,) and each.status == "ESTABLISHED" for each in ours)


def test_clients_spread_over_the_live_nodes_and_move_when_one_is_lost(mosquitto):
    async def scenario(doomed, survivor, stop_doomed):
        cluster, heard = MqttBroker((Address("127.0.0.1", free_port()), doomed, survivor)), asyncio.Queue()
        links = [
            ReconnectingLink(cluster.dial, f"c{n}", ["news"], lambda *_, n=n: heard.put_nowait(n)) for n in range(30)
        ]
        for link in links:
            await link.connect()
        keepers = [asyncio.create_task(link.keep_connected()) for link in links]
        assert 0 < connections_to(doomed) == 30 - connections_to(survivor) < 30
        stop_doomed()
        async with asyncio.timeout(60):
            while connections_to(survivor) < 30 or not all(link.up.is_set() for link in links):
                await asyncio.sleep(0.1)
            links[0].publish("news", b"still here")
            assert {await heard.get() for _ in links} == set(range(30))
        for keeper, link in zip(keepers, links, strict=True):
            keeper.cancel(), link.close()

    with ExitStack() as stack, mosquitto_broker() as survivor:
        asyncio.run(scenario(stack.enter_context(mosquitto_broker()).address, survivor.address, stack.close))


def test_with_no_node_alive_the_error_names_them_all():
    nodes = parse_addresses(f"mqtt://127.0.0.1:{free_port()}, mqtt://127.0.0.1:{free_port()}")
    with pytest.raises(BrokerAbsent, match=f"{nodes[0]}.*{nodes[-1]}"):
        asyncio.run(MqttBroker(nodes).dial("c", None, print))


@pytest.mark.parametrize(
    ("urls", "cause"),
    [
        ("mqtts://a,mqtt://b", "mixes"),
        ("mqtt://a,", "takes embedded"),
        ("mqtt://a,memory", "takes embedded"),
        ("mqtt://a,mqtt://me:hunter,2@b", "can't hold a login"),
    ],
)
def test_a_bad_list_of_brokers_is_refused(urls, cause):
    with pytest.raises(BrokerRefused, match=cause) as refusal:
        parse_addresses(urls)
    assert "hunter" not in str(refusal.value)


def test_a_refused_subscription_is_believed_only_if_it_lasts(monkeypatch):
    async def connect(refusals):
        async def dial(*arguments):
            link = await MemoryBroker().dial(*arguments)
            answers = iter([BrokerRefused("no leader")] * refusals)

            async def subscribe(_topic):
                if refusal := next(answers, None):
                    raise refusal

            link.subscribe = subscribe
            return link

        link = ReconnectingLink(dial, "c", ["news"], print)
        await link.connect()
        return link.up.is_set()

    monkeypatch.setattr(steady, "_REFUSAL_WAITS", (0, 0))
    assert asyncio.run(connect(refusals=2))
    with pytest.raises(BrokerRefused):
        asyncio.run(connect(refusals=3))


def test_a_shard_of_a_huge_fleet_needs_few_files(programs, broker):
    huge = {"devices": 1_000_000, "availability": "always", "shard": "1/10000"}
    programs.fedkeys("spawn", **PHONES | huge, broker=broker).says("This fleet has 100 phones")


def test_workers_are_a_number_or_ray():
    for given, read in [("3", 3), ("ray", "ray"), *((url, url) for url in ("ray://a.example:10001", "ray://[::1]:1"))]:
        assert Config(workers=given).workers == read
    for wrong in (0, True, "rays", "ray://head", "ray://head:0", "ray://head:70000", "ray://a..b:1", "ray://[:]:1"):
        with pytest.raises(InputError, match="ray://HOST:PORT"):
            Config(workers=wrong)


def test_without_the_extra_ray_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r'install .*"ray\[client\]>='):
        open_pool("ray")


def test_an_absent_ray_cluster_is_wrong_input():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"ray://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(InputError, match="No Ray cluster answers"), ray_session(url):
            pass
