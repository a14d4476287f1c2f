"""What a report reads from a run's folder, finished or not."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec

from fedkeys.broker.protocol.progress import Count, RoundRecord, Seconds, Share
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.config.options import Config
from fedkeys.errors import InputError
from fedkeys.recording.folder import RunFolder, replaced_parts, stored_summary
from fedkeys.recording.health import ends_in_divergence
from fedkeys.recording.paths import ASSIGNMENTS, CONFIG, DIVERGED, GIVEN, METRICS, PHONES, SWEEP, runs_in
from fedkeys.recording.tables import read_table


class PhoneRow(msgspec.Struct):
    reported: Count
    held_out_symbols: Count
    accuracy: Share | None


class _Start(msgspec.Struct):
    accuracy: Share | None


class AssignmentRow(msgspec.Struct):
    round: Count
    phone: str
    outcome: Literal["reported", "dropped", "late", "rejected"]
    reason: str
    invited_at: Seconds | None
    had_model_at: Seconds | None
    reported_at: Seconds | None
    ended_at: Seconds


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    settings: dict[str, Any]
    given: set[str]
    """The settings that a person chose. The others followed from these."""
    records: list[RoundRecord]
    """Empty only if the run diverged at once."""
    phones: list[PhoneRow]
    """Empty until the run has ended."""
    replaced: Sequence[str] = ()
    state: Literal["finished", "unfinished", "diverged"] = "finished"

    start_accuracy: float | None = None
    """Of the trained model that it started from."""

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        stored = RunFolder(folder)
        diverged = stored.read_divergence() is not None
        if not (diverged or (folder / METRICS).is_file()):
            raise InputError(f"{folder} holds no {METRICS}. Is it the folder of a run that has done a round?")
        records = stored.read_records()
        if not (records or diverged):
            raise InputError(f"{folder / METRICS} holds no rounds.")
        config = read_config(folder / (GIVEN if diverged and not (folder / CONFIG).exists() else CONFIG))
        given = set(read_config(folder / GIVEN).given()) if (folder / GIVEN).exists() else _not_by_default(config)
        phones = read_table(folder / PHONES, PhoneRow) if (folder / PHONES).exists() else []
        diverged = diverged or (not stored.has_ended() and ends_in_divergence(records))
        state = "diverged" if diverged else "finished" if stored.has_ended() else "unfinished"
        replaced, start = replaced_parts(folder), _start_accuracy(folder)
        return cls(folder, config.given(), given, records, phones, replaced, state, start)  # type: ignore[arg-type]

    @property
    def kept(self) -> RoundRecord:
        """The round whose model the folder holds, or else the last that was scored."""
        if self.settings.get("keep") == "best":
            return min(self.records, key=lambda record: record.bits_per_char or math.inf)
        return next((record for record in reversed(self.records) if record.accuracy is not None), self.records[-1])

    def assignments(self) -> list[AssignmentRow]:
        """Read its invitations. A run of an earlier release has none."""
        path = self.folder / ASSIGNMENTS
        if not (path.exists() and path.stat().st_size):
            return []
        return read_table(path, AssignmentRow, growing=self.state != "finished")


def read_runs(paths: Sequence[Path]) -> list[StoredRun]:
    """Read each run that is named, and all that have begun in each folder of runs, such as a sweep's."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if path.name == SWEEP and len(paths) > 1:  # as a shell gives it, for DIR/*
            continue
        path = path.parent if path.name == SWEEP else path
        inside = [] if (path / METRICS).exists() else _begun_in(path)
        for folder in inside or [path]:
            folders.setdefault(folder.resolve(), folder)
    return [StoredRun.read(folder) for folder in folders.values()]


def _begun_in(folder: Path) -> list[Path]:
    """List the runs with something to show, in the order of the sweep's table if there is one."""
    table = (folder / SWEEP).read_bytes().decode(errors="replace") if (folder / SWEEP).is_file() else ""
    begun = [run for run in runs_in(folder) if (run / DIVERGED).exists() or RunFolder(run).has_rounds()]
    return sorted(begun, key=lambda run: table.find(run.name) % (len(table) + 1))


def _start_accuracy(folder: Path) -> float | None:
    with suppress(msgspec.ValidationError):
        return msgspec.convert(stored_summary(folder).get("start"), _Start).accuracy
    return None


def _not_by_default(config: Config) -> set[str]:
    """Guess what was given, for a run of an earlier release, which didn't keep that."""
    usual = with_defaults(Config(preset=config.preset, algorithm=config.algorithm)).given()
    return {"preset", "algorithm"} | {name for name, value in config.given().items() if usual.get(name, value) != value}
