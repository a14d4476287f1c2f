"""The scale figures, from real programs on loopback (Linux). Each line says pass or short.

python benchmarks/scale.py [--quick] [connected] [population] [rounds] [cohort] [costs]

With no case named, all run. --quick tries the script at small sizes, whose figures mean little.
"""

import argparse
import re
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
from rig import TINY, Program, Rig, connections_to, open_rig, rounds, summary, verdict
from unit_costs import costs

MB = 1e6
STEADY_PHONES = {"availability": "always", "dropout_rate": 0, "time_scale": 100_000}


class Memory:
    """The peaks of a program's processes. PSS divides shared pages among their users, so it can be summed."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.by_role = Counter[str]()

    def sample(self) -> None:
        now = Counter[str]()
        for process in self._program.family():
            with suppress(psutil.Error):
                now[self._role(process)] += process.memory_full_info().pss
        self.by_role |= now

    def _role(self, process: psutil.Process) -> str:
        if process.pid == self._program.pid:
            return "simulation"
        return "workers" if "device_sim" in " ".join(process.cmdline()) else "broker"

    def __str__(self) -> str:
        return ", ".join(f"{role} {size / MB:.0f} MB" for role, size in self.by_role.items())


def seconds_a_round(out: Path) -> float:
    return statistics.median(b["wall_seconds"] - a["wall_seconds"] for a, b in pairwise(rounds(out)))


def connected(rig: Rig, quick: bool) -> bool:
    devices, total, out = 300 if quick else 10_000, 4 if quick else 12, rig.folder / "run"
    run = rig.fedkeys("run", devices=devices, availability="always", broker="mosquitto", rounds=total, out=out)
    memory, url = Memory(run), re.compile(r"mqtt://127\.0\.0\.1:(\d+)")
    rig.wait_until(lambda: url.search(run.output), run)
    port, began = int(url.findall(run.output)[0]), time.monotonic()
    counts: list[tuple[float, int, int]] = []  # when, connections, rounds closed

    def look() -> None:
        counts.append((time.monotonic() - began, connections_to(port), len(rounds(out))))
        memory.sample()

    rig.finish(run, look, every=0.02 if quick else 0.25)
    most = max(count for _, count, _ in counts)
    took = next(when for when, count, _ in counts if count >= min(most, devices))
    fewest = min((count for _, count, closed in counts if 0 < closed < total), default=0)
    averaged = sum(each["reported"] > 0 for each in rounds(out))
    print(f"{took:.1f} s to connect; {seconds_a_round(out):.2f} s a round; peak PSS: {memory}")
    return all(
        [
            verdict(f"{most:,} connections at once: {devices:,} phones and the coordinator", most > devices),
            # Phones that drop out of a round really leave for a while.
            verdict(f"never fewer than {fewest:,} between the first round and the last", fewest >= 0.95 * devices),
            verdict(f"{averaged} of {total} rounds averaged reports", averaged == total),
        ]
    )


def peak_rss(pid: int) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def population(rig: Rig, quick: bool) -> bool:
    devices, total, out = 2_000 if quick else 1_000_000, 3 if quick else 10, rig.folder / "run"
    run, peaks, cpu = rig.fedkeys("run", devices=devices, broker="memory", workers=1, rounds=total, out=out), {}, {}

    def look() -> None:
        for process in run.family():
            with suppress(psutil.Error, OSError, IndexError):  # it has just ended
                peaks[process.pid], cpu[process.pid] = peak_rss(process.pid), sum(process.cpu_times()[:2])

    rig.finish(run, look, every=0.25)
    done, online, memory = summary(out), max(each["online"] for each in rounds(out)), sum(peaks.values())
    print(
        f"{devices:,} phones, up to {online:,} online, {done['phones_heard_of']:,} heard of in "
        f"{done['simulated_seconds'] / 3600:.1f} simulated hours; {seconds_a_round(out):.2f} s a round"
    )
    print(f"{sum(cpu.values()):.0f} s of CPU in all; the simulation's peak RSS is {peaks[run.pid] / MB:,.0f} MB")
    return all(
        [
            verdict(f"{memory / MB:,.0f} MB, the sum of all processes' peak RSS (under 3,000)", memory < 3e9),
            verdict(f"{total - done['empty_rounds']} of {total} rounds averaged reports", not done["empty_rounds"]),
        ]
    )


def many_rounds(rig: Rig, quick: bool) -> bool:
    total, url, out = 60 if quick else 1_000, rig.mosquitto()[1], rig.folder / "run"
    fleet = rig.fedkeys("spawn", broker=url, devices=20, workers=1, **STEADY_PHONES)
    little_work = TINY | {"cohort": 4, "over_select": 1, "max_examples": 1, "window": 8}
    coordinator = rig.fedkeys("coordinator", broker=url, rounds=total, out=out, **little_work)
    process, resident = psutil.Process(coordinator.pid), {}

    def look() -> None:
        with suppress(psutil.Error):
            size, closed = process.memory_info().rss, coordinator.output.count("\nround ")
            if total // 10 <= closed < total:  # the first tenth warms the allocator up
                resident[closed] = size

    rig.finish(coordinator, look)
    rig.finish(fleet)
    slope, start = statistics.linear_regression(list(resident), list(resident.values()))
    print(f"RSS {start / MB:.1f} MB + {slope:,.0f} bytes a round, fitted to {len(resident)} samples")
    growth, empty = slope * total / start, summary(out)["empty_rounds"]
    return all(
        [
            verdict(f"the coordinator grows {growth:.1%} over {total:,} rounds (under 5%)", growth < 0.05),
            verdict(f"{total - empty:,} of {total:,} rounds averaged reports", empty <= total // 100),
        ]
    )


def _peak_with_cohort(rig: Rig, cohort: int, devices: int) -> int:
    """The fleet is the same for every cohort, and the pause lets all of it check in."""
    (broker, url), out = rig.mosquitto(), rig.folder / f"cohort-{cohort}"
    fleet = rig.fedkeys("spawn", broker=url, devices=devices, **STEADY_PHONES)
    rig.wait_until(lambda: "This fleet has" in fleet.output, fleet)
    settings = {"cohort": cohort, "over_select": 1, "max_examples": 1, "window": 8, "deadline": 300, "pause": 2}
    coordinator = rig.fedkeys("coordinator", broker=url, out=out, **settings)

    def full() -> list[int]:
        return [each["round"] for each in rounds(out) if each["reported"] == cohort and each["online"] == devices]

    rig.wait_until(lambda: len(full()) >= 2, coordinator, fleet)
    peak = peak_rss(coordinator.pid)
    before, last = rounds(out)[full()[-1] - 2 : full()[-1]]
    seconds = last["wall_seconds"] - before["wall_seconds"] - settings["pause"]
    print(f"cohort {cohort:,} of {devices:,} phones: peak RSS {peak / MB:.1f} MB; {seconds:.1f} s a round", flush=True)
    coordinator.stop(), fleet.stop(), broker.stop()
    return peak


def large_cohort(rig: Rig, quick: bool) -> bool:
    cohorts = (10, 40) if quick else (10, 100, 1_000)
    peaks = [_peak_with_cohort(rig, cohort, cohorts[-1]) for cohort in cohorts]
    slope, growth = statistics.linear_regression(cohorts, peaks).slope, peaks[-1] / peaks[0] - 1
    print(f"{slope:,.0f} bytes for each phone in the cohort")
    return verdict(f"the coordinator grows {growth:.1%} from 10 to {cohorts[-1]:,} (under 15%)", growth < 0.15)


CASES = {
    "connected": connected,
    "population": population,
    "rounds": many_rounds,
    "cohort": large_cohort,
    "costs": costs,
}


def run_case(name: str, quick: bool) -> bool:
    print(f"\n{name}", flush=True)
    try:
        with open_rig(patience=3_600) as rig:
            return CASES[name](rig, quick)
    except SystemExit as failure:  # the other cases still have something to say
        print(failure, flush=True)
        return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--quick", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    outcomes = [run_case(name, given.quick) for name in given.cases or CASES]
    sys.exit(not all(outcomes))
