"""The files of a run's folder, and their one writer."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.file import FOLDER_FORMAT, check_heading, config_toml, read_config
from fedkeys.coordinator.privacy.noise import new_key
from fedkeys.coordinator.roster import Roster
from fedkeys.coordinator.state import Checkpoint, DamagedCheckpoint, decode_checkpoint, encode_checkpoint
from fedkeys.errors import InputError, RunError, named, trying_to
from fedkeys.files import LOCK, locked, read_text, replacing
from fedkeys.models.files import KEYBOARD, WEIGHTS, refuse_newer
from fedkeys.models.weights import Weights, weights_file
from fedkeys.recording.assignments import HEADER, OutcomeCounts, rewind_assignments
from fedkeys.recording.journal import OFFLINE, ROSTER, Journals, Table
from fedkeys.recording.paths import ASSIGNMENTS, CHECKPOINTS, CONFIG, DIVERGED, GIVEN, METRICS, PHONES, RUNS, SUMMARY
from fedkeys.recording.tables import csv_lines

_NOISE_KEY = "noise.key"
_OF_A_RUN = (CONFIG, GIVEN, METRICS, ASSIGNMENTS, SUMMARY, WEIGHTS, KEYBOARD)


class RunFolder:
    """Reads and writes the files of one run."""

    def __init__(self, path: Path) -> None:
        self.path, self._journals = path, Journals(path / CHECKPOINTS)

    @classmethod
    @contextmanager
    def create(cls, path: Path | None) -> Iterator["RunFolder"]:
        """Make and lock a new run's folder, which is cleared away again if the run fails before it has a round."""
        existed = path is not None and path.exists()
        folder = cls(_make_folder(path))
        with locked(folder.path):
            taken = [name for name in _OF_A_RUN if (folder.path / name).exists()]
            if taken or (folder.path / CHECKPOINTS).exists():
                raise InputError(
                    f"{path} already holds a run. Choose another {named('out')}, "
                    f"or continue it with {named('resume', True)}."
                )
            try:
                yield folder
            except BaseException:
                if not (folder.path / METRICS).exists():
                    folder._clear_away(keep_folder=existed)
                raise

    @classmethod
    @contextmanager
    def reopen(cls, path: Path) -> Iterator["RunFolder"]:
        if not (path / CONFIG).is_file():
            raise InputError(f"{path} holds no run to resume.")
        with locked(path):
            yield cls(path)

    def write_config(self, config: Config) -> None:
        self._replace(CONFIG, config_toml(config))

    def keep_given(self) -> None:
        """Keep a copy of the settings as they were given, before the resolved ones take their place."""
        if not (self.path / GIVEN).exists():
            self._replace(GIVEN, read_text(self.path / CONFIG).encode())

    def read_given(self) -> Config | None:
        """Read the settings as they were given, if the folder holds a run. An earlier release kept only the rest."""
        return next((read_config(self.path / name) for name in (GIVEN, CONFIG) if (self.path / name).exists()), None)

    def write_divergence(self, message: str) -> None:
        self._replace(DIVERGED, f"{message}\n".encode())

    def keep_diverged(self, given: Config, message: str) -> None:
        """Make again the folder of a run that diverged in its first round, and so was cleared away."""
        with locked(self.path):
            if not (self.path / DIVERGED).exists():
                self._replace(GIVEN, config_toml(given))
                self.write_divergence(message)

    def read_divergence(self) -> str | None:
        return read_text(self.path / DIVERGED).strip() if (self.path / DIVERGED).exists() else None

    def has_rounds(self) -> bool:
        return (self.path / METRICS).is_file() and (self.path / METRICS).stat().st_size > 0

    def has_ended(self) -> bool:
        """Tell whether the run has finished or diverged, so that there is nothing to resume."""
        summary = stored_summary(self.path)
        return (self.path / DIVERGED).exists() or summary.get("stopped", "interrupted") != "interrupted"

    def write_model(self, weights: Weights, keyboard: bytes) -> None:
        self._replace(WEIGHTS, weights_file(weights))
        self._replace(KEYBOARD, keyboard)

    def write_summary(self, summary: dict[str, Any]) -> None:
        self._replace(SUMMARY, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")

    def write_phones(self, rows: Iterator[dict[str, Any]]) -> None:
        """Write `phones.csv` row by row, as a large fleet's would fill the memory."""
        first = next(rows)
        with self._writing(PHONES), replacing(self.path / PHONES) as unfinished, unfinished.open("wb") as file:
            file.write(csv_lines([first, first.values()]))
            while some := list(islice(rows, 1_000)):
                file.write(csv_lines(row.values() for row in some))

    def noise_key(self, *, new: bool) -> bytes:
        """Read the key to a private run's noise, after making it if `new`."""
        if new:
            self._replace(_NOISE_KEY, new_key(), mode=0o600)
        with suppress(FileNotFoundError):
            return (self.path / _NOISE_KEY).read_bytes()
        raise InputError(f"The key to the noise of {self.path} was deleted when the run ended, so it can't go on.")

    def delete_noise_key(self) -> None:
        (self.path / _NOISE_KEY).unlink(missing_ok=True)

    def append_record(self, record: RoundRecord) -> None:
        self._append(METRICS, msgspec.json.encode(record) + b"\n")

    def append_assignments(self, rows: list[list[object]]) -> None:
        self._append(ASSIGNMENTS, csv_lines(rows), HEADER)

    def write_checkpoint(
        self, checkpoint: Checkpoint, offline: Table | None = None, *, owner_only: bool = False, kept: int = 2
    ) -> None:
        """Write a checkpoint. Of the roster and a simulation's `offline` phones, only what has changed is written."""
        # These reach the disk first, so a checkpoint never knows of a round that they lack.
        for name in (METRICS, ASSIGNMENTS):
            with self._writing(name), (self.path / name).open("ab") as file:
                os.fsync(file.fileno())
                (self.path / CHECKPOINTS).mkdir(exist_ok=True)
        state, journals, mode = checkpoint.coordinator, self._journals, 0o600 if owner_only else 0o666
        of_the_one_before = journals.files()
        with self._writing(CHECKPOINTS):
            journals.write(ROSTER, state.roster, mode)
            if offline:
                journals.write(OFFLINE, offline, mode)
        rest = replace(state, roster=Roster(reports=state.roster.reports))
        data = encode_checkpoint(replace(checkpoint, coordinator=rest, journals=journals.ends))
        self._replace(f"{CHECKPOINTS}/round-{state.rounds:010}", data, mode)
        for old in self._checkpoints()[kept:]:
            old.unlink()
        journals.delete_outdated(of_the_one_before if kept > 1 else ())

    def newest_checkpoint(self, note: Callable[[str], None], *, fall_back: bool = True) -> Checkpoint | None:
        """Read the newest checkpoint that is whole, or None if the run was stopped before its first."""
        damaged = []
        for path in self._checkpoints():
            try:
                checkpoint = decode_checkpoint(path.read_bytes())
                self._journals.go_back_to(checkpoint.journals)
            except (DamagedCheckpoint, OSError):
                damaged.append(path)
                continue
            if damaged and not fall_back:
                raise InputError(
                    f"{damaged[0]} is damaged. A private run can't repeat a round, which would reuse its noise."
                )
            for each in damaged:
                note(f"The checkpoint {each} is damaged. Falling back to the one before, {path.name}.")
                each.unlink()
            checkpoint.coordinator.roster.restore(self._journals.read(ROSTER))
            return checkpoint
        if damaged or len(self._metrics_lines()) > 1:  # the first checkpoint follows the first round
            raise InputError(f"Every checkpoint in {self.path} is damaged or missing, so the run can't be resumed.")
        return None

    def offline_rows(self) -> Iterator[Sequence[Any]]:
        """Read the journal of a simulation's offline phones, up to the checkpoint that it resumes from."""
        return self._journals.read(OFFLINE)

    def read_records(self, rounds: int | None = None) -> list[RoundRecord]:
        """Read so many rounds' records, or with None all but a last line that is still being written."""
        check_format(self.path)
        path, lines = self.path / METRICS, self._metrics_lines()[:rounds]
        if rounds is None:
            lines = [line for line in lines if line.strip() and _is_whole(line)]
        try:
            records = [msgspec.json.decode(line, type=RoundRecord) for line in lines]
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is damaged: {error}.") from error
        if len(records) < (rounds or 0):
            raise InputError(f"{path} has {len(records)} rounds, but the checkpoint has {rounds}.")
        return records

    def rewind(self, rounds: int) -> OutcomeCounts:
        """Forget the rounds after a checkpoint, which are about to be run again, and count the others' outcomes."""
        with self._writing(ASSIGNMENTS):
            outcomes = rewind_assignments(self.path / ASSIGNMENTS, rounds)
        if lines := self._metrics_lines():
            os.truncate(self.path / METRICS, sum(map(len, lines[:rounds])))
        return outcomes

    def _append(self, name: str, lines: bytes, header: bytes = b"") -> None:
        """Add all the lines to a file, or none."""
        with self._writing(name), (self.path / name).open("ab", buffering=0) as file:
            size = file.tell()
            lines = lines if size else header + lines
            try:
                while lines:
                    lines = lines[file.write(lines) :]
            except OSError:
                file.truncate(size)
                raise

    def _metrics_lines(self) -> list[bytes]:
        path = self.path / METRICS
        return path.read_bytes().splitlines(keepends=True) if path.exists() else []

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"{CHECKPOINTS}/round-*"), reverse=True)

    def _replace(self, name: str, data: bytes, mode: int = 0o666) -> None:
        with self._writing(name), replacing(self.path / name, mode) as unfinished:
            unfinished.write_bytes(data)

    def _writing(self, name: str) -> AbstractContextManager[None]:
        advice = f"What was saved is intact: put this right, and continue with {named('resume', True)}."
        return trying_to(f"write {self.path / name}", RunError, advice)

    def _clear_away(self, keep_folder: bool) -> None:
        with suppress(OSError):
            for name in (CONFIG, GIVEN, _NOISE_KEY, LOCK):  # Windows won't delete a lock that is held
                (self.path / name).unlink(missing_ok=True)
            if not keep_folder:
                self.path.rmdir()


def _is_whole(line: bytes) -> bool:
    return line.endswith((b"\n", b"\r")) or line.count(b"{") == line.count(b"}")


def _make_folder(path: Path | None) -> Path:
    with trying_to(f"make the folder {path or RUNS}"):
        if path:
            path.mkdir(parents=True, exist_ok=True)
            return path
        RUNS.mkdir(exist_ok=True)
        now, repeats = time.strftime("%Y-%m-%d-%H%M%S"), count(2)
        dated = RUNS / now
        while True:
            with suppress(FileExistsError):
                dated.mkdir()
                return dated
            dated = RUNS / f"{now}-{next(repeats)}"


def stored_summary(folder: Path) -> dict[str, Any]:
    """Read `summary.json`, or give nothing if it isn't there or isn't whole."""
    with suppress(InputError, msgspec.DecodeError):
        return msgspec.json.decode(read_text(folder / SUMMARY), type=dict[str, Any])
    return {}


def replaced_parts(folder: Path) -> list[str]:
    """Name the parts that a script replaced, which are known once the run has ended."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(stored_summary(folder).get("replaced"), list[str])
    return []


def check_format(folder: Path) -> None:
    """Refuse a newer release's folder. An unfinished run has no summary, so its config names the format too."""
    if isinstance(format := stored_summary(folder).get("format"), int):
        refuse_newer(folder, format, FOLDER_FORMAT)
    if (folder / CONFIG).is_file():
        check_heading(folder / CONFIG, read_text(folder / CONFIG))
