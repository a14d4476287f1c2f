"""Recorded availability, replayed: JSON of {phone: [[start, end], ...]}, or CSV of phone, start and end."""

import math
import os
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import numpy as np

from fedkeys.device_sim.fleet.availability import DAY, Session
from fedkeys.device_sim.fleet.trace_files import Intervals, read_intervals
from fedkeys.errors import InputError
from fedkeys.models.seeds import generator

FLAP_SECONDS = 10.0
"""A loose plug interrupts a session for no longer than this."""
_FAR_DAYS, _FAR_SPREADS = 60, 20
_THIN_DAY = 0.02


class Traces:
    """Each phone replays one recorded phone's sessions, and starts again after `period`, a whole number of days."""

    def __init__(self, recorded: list[list[Session]], period: float, seed: int, note: str = "") -> None:
        self.recorded = [recorded[index] for index in generator(seed, "traces").permutation(len(recorded))]
        self.period = period
        self.note = note
        """A line for the user that says how many intervals were dropped, and why. It is empty if none were."""
        self.mean_share = sum(end - start for each in recorded for start, end in each) / (period * len(recorded))

    def next_session(self, phone: int, after: float) -> Session | None:
        """Return the phone's first session that ends after this time, or None if it has none."""
        sessions = self.recorded[phone % len(self.recorded)]
        if not sessions:
            return None
        if sessions[0] == (0, self.period):
            return Session(0.0, math.inf)
        offset = after // self.period * self.period
        index = bisect_right(sessions, after, key=lambda session: offset + session.end)
        if index == len(sessions):
            index, offset = 0, offset + self.period
        start, end = sessions[index]
        if end == self.period and sessions[0].start == 0:  # it goes on into the next repetition
            return Session(offset + start, offset + self.period + sessions[0].end)
        return Session(offset + start, offset + end)


def load_traces(path: str | os.PathLike[str], seed: int) -> Traces:
    """Read and clean a recording. The run starts at the midnight before the recording does."""
    phones = read_intervals(Path(path))
    recorded = [interval for each in phones for interval in each]
    phones = _possible(phones)
    if not any(phones):
        raise InputError(f"No phone in {path} is ever available: it has no interval that ends after it starts.")
    first, last = _recorded_days(phones)
    origin, period = first * DAY, (last + 1 - first) * DAY
    inside = [[(max(start - origin, 0.0), min(end - origin, period)) for start, end in each] for each in phones]
    inside = [[(start, end) for start, end in each if start < end] for each in inside]
    dropped = len(recorded) - sum(map(len, inside))
    note = _why_dropped(path, recorded, dropped) if dropped else ""
    return Traces([bridged(each, FLAP_SECONDS) for each in inside], period, seed, note)


def _why_dropped(path: str | os.PathLike[str], recorded: Intervals, dropped: int) -> str:
    counts = {
        "with no start or no end": sum(math.isnan(start) or math.isnan(end) for start, end in recorded),
        "with an end that isn't after the start": sum(end <= start for start, end in recorded),
    }
    counts["outside the days that the rest cover"] = dropped - sum(counts.values())
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
    were = "was" if dropped == 1 else "were"
    return f"{dropped:,} of {len(recorded):,} intervals in {path} {were} dropped: {reasons}."


def bridged(intervals: Intervals, gap: float) -> list[Session]:
    """Sort the intervals, and join them wherever no more than `gap` lies between two."""
    sessions: list[Session] = []
    for start, end in sorted(intervals):
        if sessions and start - sessions[-1].end <= gap:
            sessions[-1] = Session(sessions[-1].start, max(sessions[-1].end, end))
        else:
            sessions.append(Session(start, end))
    return sessions


def _possible(phones: list[Intervals]) -> list[Intervals]:
    """Without those that are empty, run backwards, end before zero, or come from a clock that was months out."""
    phones = [[(start, end) for start, end in each if start < end and end > 0] for each in phones]
    times = np.sort([time for each in phones for interval in each for time in interval])
    if not len(times):
        return phones
    low, middle, high = (times[round(share * (len(times) - 1))] for share in (0.3, 0.5, 0.7))
    reach = max(_FAR_DAYS * DAY, _FAR_SPREADS * float(high - low))
    return [
        [(start, end) for start, end in each if middle - reach <= start and end <= middle + reach] for each in phones
    ]


def _recorded_days(phones: list[Intervals]) -> tuple[int, int]:
    """The first and the last. A few stragglers would otherwise add days on which almost nobody is there."""
    days = Counter(
        day for each in phones for start, end in each for day in (math.floor(start / DAY), math.ceil(end / DAY) - 1)
    )
    least = _THIN_DAY * max(days.values())
    busy = [day for day, count in days.items() if count >= least]
    return max(min(busy), 0), max(*busy, 0)
