"""Time the default run, and compare the CPU time of its serial part with that of its workers.

python benchmarks/default_run.py OUT [--commands FEDKEYS ...] [--seeds N ...] [-- OPTION ...]

The serial part is the main process and the broker. Several commands, such as those of two checkouts, take turns.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def cpu_seconds(command: list[str]) -> tuple[float, float]:
    """Run the command, and return the CPU time of its serial part and that of its workers."""
    main = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    spent, serial = {}, {main.pid}
    while main.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in [main, *main.children(recursive=True)]:
                spent[process.pid] = sum(process.cpu_times()[:2])
                if len(serial) == 1 and any(held.status == psutil.CONN_LISTEN for held in process.net_connections()):
                    serial.add(process.pid)
        time.sleep(0.25)
    if main.returncode:
        sys.exit(f"{' '.join(command)} failed.")
    return sum(spent[pid] for pid in serial), sum(spent[pid] for pid in spent.keys() - serial)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("options", nargs="*")
    parser.add_argument("--commands", nargs="+", default=[str(Path(sys.executable).with_name("fedkeys"))])
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    given = parser.parse_intermixed_args()
    for seed in given.seeds:
        for number, fedkeys in enumerate(given.commands):
            folder, began = given.out / f"command{number}-seed{seed}", time.monotonic()
            serial, workers = cpu_seconds([fedkeys, "run", "--seed", seed, "--out", str(folder), *given.options])
            seconds, summary = time.monotonic() - began, json.loads((folder / "summary.json").read_text())
            print(
                f"{fedkeys}, seed {seed}: {seconds:.1f} s; serial {serial:.1f} s, workers {workers:.1f} s, "
                f"share {serial / workers:.3f}; {summary['accuracy']:.2%}, weights {summary['weights_sha256'][:12]}",
                flush=True,
            )
