"""`assignments.csv`, which has a row for each invitation: when the phone did what, and how it ended."""

import codecs
import csv
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.coordinator.round import MISSED_DEADLINE
from fedkeys.errors import InputError
from fedkeys.recording.tables import as_text_cell

COLUMNS = (
    *("round", "phone", "outcome", "reason", "invited_at", "had_model_at", "reported_at", "ended_at"),
    *("bytes_down", "bytes_up", "steps", "update_norm"),
)
HEADER = ",".join(COLUMNS).encode() + b"\n"
_COUNTED = ("dropped", "late", "missed_deadline", "rejected")


def assignment_rows(closed: ClosedRound, seconds: float, *, noised: bool) -> Iterator[list[object]]:
    """Give the rows of a round that closed when the run was so many `seconds` old."""
    for phone, each in closed.assignments.items():
        history, outcome = each.history, each.stage.replace("accepted", "reported")
        times = (history.invited_at, history.had_model_at, history.reported_at, history.ended_at)
        # These two come from one person's text, and no noise covers them.
        steps, norm = (None, None) if noised else (history.steps, history.update_norm)
        yield [
            *(closed.number, as_text_cell(phone), outcome, history.reason),
            *(None if time is None else f"{max(time - closed.at + seconds, 0):.3f}" for time in times),
            *(history.bytes_down, history.bytes_up, steps, None if norm is None else f"{norm:.6g}"),
        ]


class OutcomeCounts:
    """Counts how each phone's invitations ended, for `phones.csv`."""

    def __init__(self) -> None:
        self.rows = 0
        self._counts: dict[str, Counter[object]] = defaultdict(Counter)

    def add(self, phone: object, outcome: object, reason: object) -> None:
        self.rows += 1
        if outcome != "reported":
            self._counts[str(phone)].update([outcome, *["missed_deadline"] * (reason == MISSED_DEADLINE)])

    def of(self, phone: str) -> dict[str, int]:
        counts = self._counts.get(as_text_cell(phone))
        return {name: counts[name] if counts else 0 for name in _COUNTED}


def rewind_assignments(path: Path, rounds: int) -> OutcomeCounts:
    """Cut off the rows after so many rounds, which are about to be run again, and count those that stay."""
    counts = OutcomeCounts()
    if not path.exists():
        return counts
    with path.open("rb") as file:
        header = file.readline()
        if not HEADER.startswith(header.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")):
            raise InputError(f"Another program has changed {path}, so no rows can be added. Move it away, to go on.")
        size = len(header) if header.endswith(b"\n") else 0
        for line in takewhile(lambda line: _round_of(line, path) <= rounds, file):
            size += len(line)
            counts.add(*next(csv.reader([line.decode(errors="replace")]))[1:4])
        if any(_round_of(line, path) <= rounds for line in file):
            raise InputError(f"The rows of {path} are no longer in the order of rounds. Move it away, to go on.")
    os.truncate(path, size)
    return counts


def _round_of(line: bytes, path: Path) -> float:
    """Read a row's round. A line that a crash cut short comes after every checkpoint."""
    if found := re.match(rb"(\d{1,18}),(?:[^,]*,){3}", line):
        return int(found[1])
    if line.endswith(b"\n") and line.strip():
        raise InputError(f"{path} has a line that is no assignment. Move the file away, to go on.")
    return float("inf")
