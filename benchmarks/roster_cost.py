"""What a round costs a coordinator that has heard of many phones. `python benchmarks/scale.py roster` runs this.

python benchmarks/roster_cost.py PHONES ONLINE FOLDER

Every phone checks in once before the second round, so all are in the roster. Otherwise they take turns, so that as many
are online, and as many come and go, whatever their number. Times are CPU time of the coordinator's thread.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

import fedkeys
from fedkeys.algorithms.tuned import freshest_first
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.plan import Plan, Strategy, Timing
from fedkeys.coordinator.rounds.synchronous import SynchronousRounds
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.phone.machine import Phone
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.status import StatusPublisher
from fedkeys.simulation import run

WARM_UP, MEASURED, REFILLS = 3, 10, 50
SESSION, VISITS_BEGIN, VISITS_END = 5_400, 100, 1_700
PARTS = {
    "messages": (Coordinator, "receive"),
    "selection": (SynchronousRounds, "open"),
    "status": (StatusPublisher, "post"),
    "records": (Recorder, "add"),
    "checkpoint": (run._Run, "_save"),
}


def in_turns(phones: int, online: int) -> Any:
    """Make the availability: a visit of two seconds, and then a session in each cycle of turns."""
    cycle = SESSION * phones / online

    def next_session(phone: int, after: float) -> tuple[float, float]:
        share = phone * 7_919 % phones / phones  # so that those online aren't neighbours by name
        start, visit = share * cycle - SESSION, VISITS_BEGIN + share * (VISITS_END - VISITS_BEGIN)
        if after < visit + 2 and not VISITS_BEGIN - SESSION < start < VISITS_END + 2:
            return visit, visit + 2
        while start + SESSION <= after:
            start += cycle
        return start, start + SESSION

    return next_session


def timed(owner: type, name: str, calls: list[tuple[int, float]], records: list[Any]) -> None:
    """Have a method note, at each call, how many rounds have closed and how long it took."""
    method = getattr(owner, name)

    def timing(*arguments: Any, **keywords: Any) -> Any:
        began, closed = time.thread_time(), len(records)
        result = method(*arguments, **keywords)
        if closed >= WARM_UP or name == "_save":
            calls.append((closed, time.thread_time() - began))
        return result

    setattr(owner, name, timing)


def refill_seconds(state: CoordinatorState) -> float:
    """Time how a buffered round replaces a phone that has left."""
    plan = Plan(state.rounds + 1, Timing(1e9), Strategy(freshest_first), cohort=10, buffered=True)
    coordinator = Coordinator("refills", plan, state)
    coordinator.tick(now := coordinator.wake_at)
    invited, began = state.assignments, time.thread_time()
    for _ in range(REFILLS):
        name = next(filter(coordinator.round.unsettled, coordinator.round.assignments))
        will = Phone(name, coordinator.stamp).will(state.roster.members[name].connection)
        coordinator.receive(will.topic, will.payload, now)
    return (time.thread_time() - began) / (state.assignments - invited)


def main(phones: int, online: int, out: Path) -> dict[str, Any]:
    calls, records, clock = defaultdict(list), [], []
    run._SAVE_EVERY_SECONDS = 0  # a checkpoint every round, as a coordinator on its own writes
    for part, (owner, name) in PARTS.items():
        timed(owner, name, calls[part], records)
    summary = fedkeys.simulate(
        fedkeys.Config(devices=phones, rounds=WARM_UP + MEASURED, broker="memory", workers=1, out=out),
        availability=in_turns(phones, online),
        on_round=lambda record: (records.append(record), clock.append(time.thread_time())),
    )
    a_round = {
        part: sum(seconds for closed, seconds in each if WARM_UP <= closed < len(records)) / MEASURED
        for part, each in calls.items()
    }
    began = time.thread_time()
    state = RunFolder(out).newest_checkpoint(print).coordinator
    seconds = {
        "reading the checkpoint": time.thread_time() - began,
        **a_round,
        "coordinator": sum(a_round.values()),
        "with the simulated phones": (clock[-1] - clock[WARM_UP - 1]) / MEASURED,
        "the longest checkpoint": max(seconds for _, seconds in calls["checkpoint"]),
        "a buffered refill": refill_seconds(state),
    }
    return {
        "heard of": summary.phones_heard_of,
        "online": fmean(record.online for record in records[WARM_UP:]),
        "kB of checkpoints": sum(path.stat().st_size for path in out.glob("checkpoints/*")) / 1e3,
    } | {f"{name}, ms": 1e3 * each for name, each in seconds.items()}


if __name__ == "__main__":
    print(json.dumps(main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))))
