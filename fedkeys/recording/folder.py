"""The files of a run's folder, and their one writer."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.file import FOLDER_FORMAT, HEADING, check_heading, config_toml, read_config
from fedkeys.coordinator.roster import Roster
from fedkeys.coordinator.state import Checkpoint, DamagedCheckpoint, decode_checkpoint, encode_checkpoint
from fedkeys.errors import InputError, RunError, named, trying_to
from fedkeys.files import LOCK, locked, read_text, replacing
from fedkeys.models.files import refuse_newer
from fedkeys.recording import paths
from fedkeys.recording.assignments import HEADER, rewind_assignments
from fedkeys.recording.journal import OFFLINE, ROSTER, Journals, Table
from fedkeys.recording.paths import ASSIGNMENTS, CHECKPOINTS, CONFIG, DIVERGED, GIVEN, METRICS, NOISE_KEY, RUNS, SUMMARY
from fedkeys.recording.tables import csv_lines

OWNER_ONLY = 0o600


class RunFolder:
    """Reads and writes the files of one run."""

    def __init__(self, path: Path) -> None:
        self.path, self._journals, self._mode = path, Journals(path / CHECKPOINTS), 0o666

    @classmethod
    @contextmanager
    def create(cls, path: Path | None) -> Iterator["RunFolder"]:
        """Make and lock a new run's folder, which is cleared away again if the run fails before it has a round."""
        existed = path is not None and path.exists()
        folder = cls(_make_folder(path))
        folder._refuse_taken_names()  # before the lock too, so that a refusal leaves nothing behind
        with locked(folder.path):
            folder._refuse_taken_names()
            try:
                yield folder
            except BaseException:
                if not (folder.path / METRICS).exists():
                    folder._clear_away(keep_folder=existed)
                raise

    @classmethod
    @contextmanager
    def reopen(cls, path: Path) -> Iterator["RunFolder"]:
        if not _holds_a_run(path):
            raise InputError(f"{path} holds no run to resume.")
        with locked(path):
            yield cls(path)

    def keep_to_its_owner(self) -> None:
        """Let nobody else open what is written from now on, nor the folder, unless it holds other things too."""
        self._mode = OWNER_ONLY
        if all(each.name in paths.OF_A_RUN or each.name.startswith(".") for each in self.path.iterdir()):
            with trying_to(f"close {self.path} to other users"):
                self.path.chmod(0o700)

    def write(self, name: str, data: bytes, mode: int | None = None) -> None:
        """Replace one of the run's files, whole or not at all."""
        with self._writing(name), replacing(self.path / name, mode or self._mode) as unfinished:
            unfinished.write_bytes(data)

    def keep_given(self) -> None:
        """Keep a copy of the settings as they were given, before the resolved ones take their place."""
        if not (self.path / GIVEN).exists():
            self.write(GIVEN, read_text(self.path / CONFIG).encode())

    def read_given(self) -> Config | None:
        """Read the settings as they were given, if the folder holds a run. An earlier release kept only the rest."""
        return next((read_config(self.path / name) for name in (GIVEN, CONFIG) if (self.path / name).exists()), None)

    def keep_diverged(self, given: Config, message: str) -> None:
        """Make again the folder of a run that diverged in its first round, and so was cleared away."""
        with locked(self.path):
            if not (self.path / DIVERGED).exists():
                self.write(GIVEN, config_toml(given))
                self.write(DIVERGED, f"{message}\n".encode())

    def read_divergence(self) -> str | None:
        return read_text(self.path / DIVERGED).strip() if (self.path / DIVERGED).exists() else None

    def has_rounds(self) -> bool:
        return (self.path / METRICS).is_file() and (self.path / METRICS).stat().st_size > 0

    def has_ended(self) -> bool:
        """Tell whether the run has finished or diverged, so that there is nothing to resume."""
        summary = stored_summary(self.path)
        return (self.path / DIVERGED).exists() or summary.get("stopped", "interrupted") != "interrupted"

    def write_table(self, name: str, rows: Iterator[dict[str, Any]]) -> None:
        """Write a table a few rows at a time, as a large fleet's would fill the memory."""
        first = next(rows)
        with self._writing(name), replacing(self.path / name, self._mode) as unfinished, unfinished.open("wb") as file:
            file.write(csv_lines([first, first.values()]))
            while some := list(islice(rows, 1_000)):
                file.write(csv_lines(row.values() for row in some))

    def append_record(self, record: RoundRecord) -> None:
        self._append(METRICS, msgspec.json.encode(record) + b"\n")

    def append_assignments(self, rows: Iterable[list[object]]) -> None:
        self._append(ASSIGNMENTS, csv_lines(rows), HEADER)

    def write_checkpoint(self, checkpoint: Checkpoint, offline: Table | None = None) -> None:
        """Write a checkpoint. Of the roster and a simulation's `offline` phones, only what has changed is written."""
        # These reach the disk first, so a checkpoint never knows of a round that they lack.
        for name in (METRICS, ASSIGNMENTS):
            with self._writing(name), (self.path / name).open("ab") as file:
                os.fsync(file.fileno())
                (self.path / CHECKPOINTS).mkdir(exist_ok=True)
        state, journals = checkpoint.coordinator, self._journals
        of_the_one_before = journals.files()
        with self._writing(CHECKPOINTS):
            journals.write(ROSTER, state.roster)
            if offline:
                journals.write(OFFLINE, offline)
        rest = replace(state, roster=Roster(reports=state.roster.reports))
        data = encode_checkpoint(replace(checkpoint, coordinator=rest, journals=journals.ends))
        self.write(f"{CHECKPOINTS}/round-{state.rounds:010}", data, OWNER_ONLY)
        for old in self.checkpoints()[2:]:
            old.unlink()
        journals.delete_outdated(of_the_one_before)

    def newest_checkpoint(
        self, note: Callable[[str], None], check: Callable[[Checkpoint], None] = lambda _: None
    ) -> Checkpoint | None:
        """Read the newest checkpoint that is whole, or None if the run was stopped before its first.

        `check` raises DamagedCheckpoint for any other file that a checkpoint needs, and that isn't whole.
        """
        damaged: dict[Path, object] = {}
        for path in self.checkpoints():
            try:
                checkpoint = decode_checkpoint(path.read_bytes())
                self._journals.go_back_to(checkpoint.journals)
                check(checkpoint)
            except (DamagedCheckpoint, OSError) as error:
                damaged[path] = error.args[0] if isinstance(error, DamagedCheckpoint) and error.args else path
                continue
            for each, cause in damaged.items():
                note(f"{cause} is damaged. Falling back to the checkpoint before, {path.name}.")
                each.unlink()
            checkpoint.coordinator.roster.restore(self._journals.read(ROSTER))
            return checkpoint
        if damaged or len(self._metrics_lines()) > 1:  # the first checkpoint follows the first round
            causes = "".join(f" {cause} isn't whole." for cause in dict.fromkeys(damaged.values()))
            raise InputError(f"Every checkpoint in {self.path} is damaged or missing, so it can't be resumed.{causes}")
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

    def rewind(self, rounds: int) -> None:
        """Forget the rounds after a checkpoint, which are about to be run again."""
        with self._writing(ASSIGNMENTS):
            rewind_assignments(self.path / ASSIGNMENTS, rounds)
        if lines := self._metrics_lines():
            os.truncate(self.path / METRICS, sum(map(len, lines[:rounds])))

    def _append(self, name: str, lines: bytes, header: bytes = b"") -> None:
        """Add all the lines to a file, or none."""
        opener = partial(os.open, mode=self._mode)
        with self._writing(name), open(self.path / name, "ab", buffering=0, opener=opener) as file:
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

    def checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"{CHECKPOINTS}/round-{'[0-9]' * 10}"), reverse=True)

    def _refuse_taken_names(self) -> None:
        other = f"Choose another {named('out')}"
        if _holds_a_run(self.path):
            raise InputError(f"{self.path} already holds a run. {other}, or continue it with {named('resume', True)}.")
        for name in paths.OF_A_RUN:
            if os.path.lexists(self.path / name):
                raise InputError(f"{self.path / name} is in the way, since a run writes its own {name}. {other}.")

    def _writing(self, name: str) -> AbstractContextManager[None]:
        advice = f"What was saved is intact: put this right, and continue with {named('resume', True)}."
        return trying_to(f"write {self.path / name}", RunError, advice)

    def _clear_away(self, keep_folder: bool) -> None:
        with suppress(OSError):
            for name in (CONFIG, GIVEN, NOISE_KEY, LOCK):  # Windows won't delete a lock that is held
                (self.path / name).unlink(missing_ok=True)
            if not keep_folder:
                self.path.rmdir()


def _holds_a_run(path: Path) -> bool:
    """Tell a run's folder from one in which a person keeps a `config.toml` of their own."""
    if not (path / CONFIG).is_file():
        return False
    return (path / METRICS).exists() or (path / CONFIG).read_bytes().startswith(HEADING.encode())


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
