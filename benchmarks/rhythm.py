"""The built-in daily rhythm beside a recorded trace.

python benchmarks/rhythm.py PATH

A recording of charging says when sessions start and how long they last. It can't say how much of the time phones are
also idle and on Wi-Fi, so the figures by hour are relative to each side's own mean.
"""

import sys

import numpy as np

from fedkeys.device_sim.fleet.availability import DAY, HOUR, Diurnal, Session
from fedkeys.device_sim.fleet.traces import bridged, load_traces

PHONES, DAYS = 3_000, 14
MINUTE = 60
HOURS_A_ROW = 2


def built_in() -> list[list[Session]]:
    """In each phone's own time, as a recording is."""
    rhythm, phones = Diurnal(0), []
    for phone in range(PHONES):
        ahead, sessions = rhythm.time_zone(phone) * HOUR, []
        after = -ahead
        while (session := rhythm.next_session(phone, after)) and session.start + ahead < DAYS * DAY:
            sessions.append(Session(max(session.start + ahead, 0), session.end + ahead))
            after = session.end
        phones.append(sessions)
    return phones


def profile(phones: list[list[Session]]) -> dict[str, np.ndarray]:
    """Gaps and sessions under a minute are a loose plug, on either side."""
    starts, ends = np.array([each for phone in phones for each in bridged(phone, MINUTE)]).T
    starts, ends = starts[ends - starts >= MINUTE], ends[ends - starts >= MINUTE]
    minutes, rows = (ends - starts) / MINUTE, (starts % DAY // (HOURS_A_ROW * HOUR)).astype(int)
    moments = np.arange(0, DAY, HOURS_A_ROW * HOUR)
    there = np.array([np.sum((ends - moment) // DAY - (starts - moment) // DAY) for moment in moments])
    started = np.bincount(rows, minlength=len(moments))
    return {
        "available": there / there.mean(),
        "starts": started / started.mean(),
        "mean minutes": np.bincount(rows, minutes, len(moments)) / np.maximum(started, 1),
        "percentiles": np.percentile(minutes, [10, 50, 90]),
    }


def main(path: str) -> None:
    traces = load_traces(path, 0)
    print(f"{len(traces.recorded):,} phones over {traces.period / DAY:.0f} days. {traces.note}")
    real, model = profile(traces.recorded), profile(built_in())
    columns = ("available", "starts", "mean minutes")
    print("hour" + "".join(f"{column:>20}" for column in columns))
    print(" " * 4 + f"{'trace':>10}{'built-in':>10}" * len(columns))
    for row in range(24 // HOURS_A_ROW):
        cells = "".join(f"{side[column][row]:>10.2f}" for column in columns for side in (real, model))
        print(f"{row * HOURS_A_ROW:>4}{cells}")
    for column in columns:
        print(f"Correlation by hour, {column}: {np.corrcoef(real[column], model[column])[0, 1]:.2f}")
    for label, side in (("trace", real), ("built-in", model)):
        print(f"Minutes at the 10th, 50th and 90th percentile, {label}: {side['percentiles'].round().tolist()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
