"""Run a coordinator and 100 phones on a three-node NATS cluster on loopback, and kill a node in mid-run.

python benchmarks/nats_cluster.py [--devices N] [--rounds N]

It kills the node that the coordinator is connected to. Debian's nats-server is installed if there is none.
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import time

import psutil
from rig import LOOPBACK, TINY, Program, Rig, connections_to, free_ports, open_rig, rounds, verdict

from fedkeys.broker.client.address import Address
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.errors import BrokerError

NODES = 3
CONFIG = """\
server_name: node{number}
listen: {host}:{client_port}
max_pending: 256MB
jetstream {{ store_dir: "{store}", max_memory_store: 256MB, max_file_store: 2GB }}
cluster {{ name: fedkeys, listen: {host}:{route_port}, routes: [{routes}] }}
mqtt {{ listen: {host}:{mqtt_port}, stream_replicas: 3, consumer_memory_storage: true }}
"""


def installed_server() -> str:
    search_path = os.environ.get("PATH", "") + ":/usr/sbin"
    if not shutil.which("nats-server", path=search_path):
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "nats-server"], check=True)
    return shutil.which("nats-server", path=search_path) or sys.exit("nats-server wasn't installed.")


def speaks_mqtt(port: int) -> bool:
    """A node listens at once, but takes no client until the cluster has chosen its leaders."""

    async def dial() -> None:
        (await MqttBroker((Address(LOOPBACK, port),)).dial(f"probe-{time.time_ns()}", None, print)).close()

    try:
        asyncio.run(dial())
    except BrokerError:
        return False
    return True


def start_cluster(rig: Rig) -> dict[int, Program]:
    """By MQTT port."""
    server, ports, nodes = installed_server(), free_ports(3 * NODES), {}
    routes = ", ".join(f"nats://{LOOPBACK}:{port}" for port in ports[1::3])
    for number in range(NODES):
        own = dict(zip(("client_port", "route_port", "mqtt_port"), ports[3 * number :], strict=False))
        config = rig.folder / f"node{number}.conf"
        config.write_text(
            CONFIG.format(number=number, host=LOOPBACK, store=config.with_suffix(""), routes=routes, **own)
        )
        nodes[own["mqtt_port"]] = rig.start(server, "-c", config)
    rig.wait_until(lambda: all(map(speaks_mqtt, nodes)), *nodes.values(), every=0.5)
    return nodes


def main(devices: int, total: int) -> bool:
    with open_rig(patience=300) as rig:
        nodes, out = start_cluster(rig), rig.folder / "run"
        urls = ",".join(f"mqtt://{LOOPBACK}:{port}" for port in nodes)
        fleet = rig.fedkeys("spawn", broker=urls, devices=devices, availability="always", dropout_rate=0, workers=1)
        coordinator = rig.fedkeys("coordinator", broker=urls, rounds=total, deadline=15, pause=1, out=out, **TINY)
        rig.wait_until(lambda: any(each["online"] == devices for each in rounds(out)[2:]), coordinator, fleet)
        before = {port: connections_to(port) for port in nodes}
        connections = [each for each in psutil.Process(coordinator.pid).net_connections() if each.raddr]
        victim = max(connections, key=lambda each: each.fd).raddr.port  # the earlier one only holds its claim
        nodes.pop(victim).stop()
        killed_at, closed = time.monotonic(), len(rounds(out))
        print(f"Connections by node: {list(before.values())}. Killed one with {before[victim]} after round {closed}.")

        def since() -> list[dict[str, int]]:
            return rounds(out)[closed + 1 :]  # the round that was open may have had its reports already

        rig.wait_until(lambda: any(each["reported"] for each in since()), coordinator, fleet)
        print(f"A new round had averaged reports {time.monotonic() - killed_at:.0f} s later.")
        rig.finish(coordinator)
        rig.finish(fleet)
        print(f"Reports in each round since: {[each['reported'] for each in since()]}")
        print(f"Phones online in each: {[each['online'] for each in since()]}")
        # A phone that is still subscribing when its round closes counts as away in that round's record.
        last, back = since()[-1], max(each["online"] for each in since())
        checks = [
            verdict("every node had clients", all(before.values())),
            verdict(f"{last['round']} of {total} rounds ran, and both programs exited with 0", last["round"] == total),
            verdict(
                f"the last round had {last['reported']} of its {last['wanted']}", last["reported"] == last["wanted"]
            ),
            verdict(f"{back} of {devices} phones were online together again", back == devices),
        ]
        return all(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=30)
    given = parser.parse_args()
    sys.exit(not main(given.devices, given.rounds))
