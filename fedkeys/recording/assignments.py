"""`assignments.csv`, which has a row for each invitation: when the phone did what, and how it ended."""

import codecs
import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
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


def assignment_rows(closed: ClosedRound, seconds: float, *, noised: bool) -> Iterator[list[object]]:
    """Give the rows of a round that closed when the run was so many `seconds` old."""
    for phone, each in closed.assignments.items():
        history, outcome = each.history, each.stage.replace("accepted", "reported")
        times = (history.invited_at, history.had_model_at, history.reported_at, history.ended_at)
        # These two come from one person's text, and no noise covers them.
        steps, norm = (None, None) if noised else (history.steps, history.update_norm)
        yield [
            *(closed.record.round, as_text_cell(phone), outcome, history.reason),
            *(None if time is None else f"{max(time - closed.at + seconds, 0):.3f}" for time in times),
            *(history.bytes_down, history.bytes_up, steps, None if norm is None else f"{norm:.6g}"),
        ]


def count_outcomes(path: Path, invited: int) -> Counter[tuple[str, str]] | None:
    """Count the rows by phone and outcome. A run that began in an earlier release lacks some, and gets None."""
    counts, rows = Counter[tuple[str, str]](), 0
    with suppress(OSError, csv.Error), path.open(encoding="utf-8-sig", errors="replace") as file:
        for row in csv.DictReader(file):
            rows += 1
            counts[row.get("phone", ""), row.get("outcome", "")] += 1
            if row.get("reason") == MISSED_DEADLINE:
                counts[row.get("phone", ""), "missed_deadline"] += 1
    return counts if rows == invited else None


def rewind_assignments(path: Path, rounds: int) -> None:
    """Cut off the rows after so many rounds, which are about to be run again."""
    if not path.exists():
        return
    with path.open("rb") as file:
        header = file.readline()
        if not HEADER.startswith(header.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")):
            raise InputError(f"Another program has changed {path}, so no rows can be added. Move it away, to go on.")
        size = len(header) if header.endswith(b"\n") else 0
        size += sum(map(len, takewhile(lambda line: _round_of(line, path) <= rounds, file)))
        if any(_round_of(line, path) <= rounds for line in file):
            raise InputError(f"The rows of {path} are no longer in the order of rounds. Move it away, to go on.")
    os.truncate(path, size)


def _round_of(line: bytes, path: Path) -> float:
    """Read a row's round. A line that a crash cut short comes after every checkpoint."""
    if found := re.match(rb"(\d{1,18}),(?:[^,]*,){3}", line):
        return int(found[1])
    if line.endswith(b"\n") and line.strip():
        raise InputError(f"{path} has a line that is no assignment. Move the file away, to go on.")
    return float("inf")
