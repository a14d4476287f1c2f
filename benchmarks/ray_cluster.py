"""Train through a two-node Ray cluster, and through a local Ray, and compare the weights with local workers'.

python benchmarks/ray_cluster.py [--rounds N]

Ray is installed if it is missing. Everything runs in a network namespace that has only loopback (Linux).
"""

import argparse
import ipaddress
import os
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
from rig import TINY, Program, Rig, open_rig, rounds, summary, verdict

from fedkeys.device_sim.workers.ray_pool import private_environment

# The namespace is empty, so these ports are free. Ray would swap 127.0.0.1 for the machine's own address.
HEAD, SECOND, GCS_PORT, CLIENT_PORT = "127.0.0.2", "127.0.0.3", 6379, 10001
RUN = TINY | {"devices": 30, "availability": "always"}


def isolate() -> None:
    """Starts this script again inside a new namespace, unless it is in one."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return
    if not (find_spec("ray") and find_spec("grpc")):
        subprocess.run([sys.executable, "-m", "pip", "install", "--prefer-binary", "ray[client]"], check=True)
    if os.environ.get("FEDKEYS_ISOLATED"):
        if any(name != "lo" and stats.isup for name, stats in psutil.net_if_stats().items()):
            sys.exit("The new network namespace has more than loopback.")
        return
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    inside = ["sh", "-c", 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
    os.execvpe("unshare", [*unshare, *inside], os.environ | {"FEDKEYS_ISOLATED": "1", "RAY_USAGE_STATS_ENABLED": "0"})


def start_node(rig: Rig, host: str, *options: str) -> Program:
    home = rig.folder / host
    home.mkdir()
    private = private_environment(home)
    os.environ["RAY_AUTH_TOKEN"] = private.pop("RAY_AUTH_TOKEN")  # the nodes and their client inherit it
    environment = [f"{name}={value}" for name, value in private.items()]
    if "--head" not in options:
        environment.append("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1")  # or it refuses to join
    node = rig.start(
        *("env", f"--chdir={home}", *environment, "PYTHONUNBUFFERED=1"),
        *(sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"),
        *(f"--node-ip-address={host}", "--num-cpus=1", f"--object-store-memory={200 << 20}", *options),
    )
    rig.wait_until(lambda: "Ray runtime started" in node.output, node)
    return node


def actors(node: Program) -> list[psutil.Process]:
    found = []
    for process in node.family():
        with suppress(psutil.Error):
            found += [process] if "".join(process.cmdline()).startswith("ray::RayWorker") else []
    return found


def through_a_cluster(rig: Rig, total: int, expected: str) -> list[bool]:
    ports = (f"--port={GCS_PORT}", f"--ray-client-server-port={CLIENT_PORT}")
    head = start_node(rig, HEAD, "--head", "--include-dashboard=false", f"--temp-dir={rig.folder / 'ray'}", *ports)
    second = start_node(
        rig, SECOND, f"--address={HEAD}:{GCS_PORT}", "--min-worker-port=20000", "--max-worker-port=20999"
    )
    out = rig.folder / "cluster"
    run = rig.fedkeys("run", **RUN, rounds=total, workers=f"ray://{HEAD}:{CLIENT_PORT}", out=out)
    rig.wait_until(lambda: rounds(out) and actors(head) and actors(second), run, head, second, every=0.05)
    for actor in actors(head) + actors(second):  # all of them, so that only replacements can finish the run
        actor.kill()
    killed_in = len(rounds(out)) + 1
    rig.finish(run)
    second.stop(), head.stop()
    return [
        verdict(f"both nodes had an actor, and both were killed in round {killed_in} of {total}", killed_in < total),
        same_weights("the cluster", out, expected),
    ]


def through_a_local_ray(rig: Rig, total: int, expected: str) -> list[bool]:
    out, listeners, family = rig.folder / "local-ray", set(), set()
    run = rig.fedkeys("run", **RUN, rounds=total, workers="ray", out=out)

    def look() -> None:
        for process in run.family():
            with suppress(psutil.Error):
                family.add(process)
                sockets = process.net_connections()
                listeners.update((each.laddr.ip, process.name()) for each in sockets if each.status == "LISTEN")

    rig.finish(run, look, every=0.5)
    _, alive = psutil.wait_procs(family, timeout=10)
    left = [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    exposed = sorted(
        {name for ip, name in listeners if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback}
    )
    return [
        same_weights("a local Ray", out, expected),
        verdict(f"it listened on loopback only (beyond it: {', '.join(exposed) or 'nothing'})", not exposed),
        verdict(f"it left {len(left)} of its {len(family)} processes behind", not left),
    ]


def same_weights(engine: str, out: Path, expected: str) -> bool:
    found = summary(out)["weights_sha256"]
    return verdict(f"weights from {engine}: {found[:16]}; from local workers: {expected[:16]}", found == expected)


def unroutable_attempts() -> int:
    """Whatever in this namespace aims beyond loopback finds no route, and the kernel counts it."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


def main(total: int) -> bool:
    with open_rig(patience=420) as rig:
        os.environ["RAY_TMPDIR"] = str(rig.folder)
        rig.finish(rig.fedkeys("run", **RUN, rounds=total, workers=1, out=rig.folder / "plain"))
        expected, before = summary(rig.folder / "plain")["weights_sha256"], unroutable_attempts()
        checks = through_a_local_ray(rig, total, expected)
        attempts = unroutable_attempts() - before
        checks.append(verdict(f"it tried {attempts} times to reach another host", not attempts))
        return all([*checks, *through_a_cluster(rig, total, expected)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    given = parser.parse_args()
    isolate()
    sys.exit(not main(given.rounds))
