"""How fedkeys and each peer are started."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from peers.adapters.job import FINISHED, METRICS, VARIABLE, Job
from peers.recipe import RECIPE
from peers.stopwatch import BenchError, Timing, watch

SUMMARY = "summary.json"
HERE = Path(__file__).resolve().parent
# The namespace of processes ends Flower's SuperLink and Ray with the arm: both detach themselves.
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
_PEERS_VARIABLES = {
    "PYTHONPATH": str(HERE.parent),
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    # fedkeys gives its workers these two, so the peers get them as well.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 28),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 28),
}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

Commands = list[list[str]]


class Layout(NamedTuple):
    processes: int
    threads: int = 1


def run_fedkeys(settings: dict[str, Any], out: Path, limit: float) -> Timing:
    """Run `fedkeys run`, and watch its rounds close."""
    _empty(out)
    flags = [word for name, value in settings.items() for word in ("--" + name.replace("_", "-"), str(value))]
    command = [str(Path(sys.executable).with_name("fedkeys")), "run", *flags, "--out", str(out / "run")]
    return watch(command, dict(os.environ), out / "log", [out / "run" / METRICS], limit)


def time_whole_run(settings: dict[str, Any], out: Path, limit: float) -> dict[str, Any]:
    """Time `fedkeys run` from its start to its exit, and add what its summary says."""
    timing = run_fedkeys(settings, out, limit)
    if not (out / "run" / SUMMARY).exists():
        raise BenchError(f"It was stopped before it wrote a summary. See {out / 'log'}")
    summary = json.loads((out / "run" / SUMMARY).read_text())
    figures = {key: summary[key] for key in ("stopped", "rounds", "chars_trained", "accuracy")}
    return figures | {"seconds": timing.seconds, "peak_bytes": timing.peak_bytes}


def _flower(processes: int) -> Commands:
    federation = f"num-supernodes={RECIPE['cohort']} client-resources-num-cpus=1 init-args-num-cpus={processes}"
    return [["flwr", "run", str(HERE / "adapters/flower_app"), "--stream", "--federation-config", federation]]


def _pfl(processes: int) -> Commands:
    command = ["python", "-m", "peers.adapters.pfl_research"]
    if processes == 1:
        return [command]
    addresses = "PFL_WORKER_ADDRESSES=" + ",".join(f"127.0.0.1:{8000 + rank}" for rank in range(processes))
    return [["env", addresses, f"PFL_WORKER_RANK={rank}", *command] for rank in range(processes)]


def _bare(processes: int) -> Commands:
    return [["python", "-m", "peers.adapters.bare", str(rank)] for rank in range(processes)]


_COMMANDS: dict[str, Callable[[int], Commands]] = {"flower": _flower, "pfl": _pfl, "bare": _bare}


@dataclass(frozen=True)
class Peers:
    """The peers' virtual environment. All that runs in it has loopback for its only network."""

    venv: Path

    def check(self) -> None:
        if not (self.venv / "bin/flwr").exists():
            raise BenchError(f"{self.venv} isn't an environment with the peers in it. `make bench` makes one.")
        refusal = "Flower and Ray listen beyond loopback, so they run only in a network namespace of their own"
        if not shutil.which("unshare"):
            raise BenchError(f"{refusal}. That needs Linux and its `unshare` command.")
        trial = subprocess.run(self._isolated([]), capture_output=True, text=True)
        if trial.returncode:
            raise BenchError(f"{refusal}, and none could be made: {trial.stderr.strip()}")

    def output_of(self, *arguments: str) -> str:
        command = self._isolated([["python", *arguments]])
        done = subprocess.run(command, env=self._variables(1), capture_output=True, text=True)
        if done.returncode:
            raise BenchError(f"python {' '.join(arguments)} failed:\n{done.stderr[-2000:]}")
        return done.stdout.strip()

    def run(self, peer: str, layout: Layout, workload: Path, out: Path, limit: float, **options: Any) -> Timing:
        _empty(out)
        job = Job(str(workload), str(out), limit, layout.processes, **options)
        parts = [out / str(part) for part in range(layout.processes if peer == "bare" else 1)]
        with tempfile.TemporaryDirectory() as scratch:  # not under `out`: Ray's sockets need a short path
            homes = {"FLWR_HOME": scratch, "RAY_TMPDIR": scratch}
            return watch(
                self._isolated(_COMMANDS[peer](layout.processes)),
                self._variables(layout.threads) | homes | {VARIABLE: json.dumps(asdict(job))},
                out / "log",
                [part / METRICS for part in parts],
                limit,
                finished=lambda: all((part / FINISHED).exists() for part in parts),
            )

    def _isolated(self, commands: Commands) -> list[str]:
        return [*_UNSHARE, sys.executable, "-I", "-S", str(HERE / "adapters/isolated.py"), json.dumps(commands)]

    def _variables(self, threads: int) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        path = {"PATH": f"{self.venv / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        return inherited | _PEERS_VARIABLES | path | dict.fromkeys(_THREAD_VARIABLES, str(threads))


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
