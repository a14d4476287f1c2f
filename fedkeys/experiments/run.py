"""One experiment, from its name to its table and its plot."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fedkeys.errors import InputError, RunError, trying_to
from fedkeys.experiments.arms import at_rate, rate_setting, run_arm, search_rate
from fedkeys.experiments.fleets import Trial
from fedkeys.experiments.measures import Results, Run, measured
from fedkeys.experiments.plans import planned_arms
from fedkeys.experiments.plots import figure_of
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import Arm, Study
from fedkeys.files import locked, replacing
from fedkeys.recording.tables import csv_table
from fedkeys.sweeps.grid import folder_name, label
from fedkeys.sweeps.runner import Runner, all_of

ProgressBar = Callable[[str], AbstractContextManager[Callable[[float], None]]]
Table = dict[str, list[dict[str, float | None]]]
"""By arm, a row for each seed."""
_TRIES_EXPECTED = 3.5


class Finding(NamedTuple):
    table: Table
    notes: list[str]
    files: list[Path]


@dataclass(frozen=True)
class Experiment:
    name: str
    folder: Path
    cores: int
    bar: ProgressBar
    seeds: Sequence[int] = (0,)
    length: float = 1

    async def run(self, changes: Mapping[str, Any], *, search: bool = False) -> Finding:
        """Run what is missing, and write it up. With `changes`, all goes into a folder that is named for them."""
        study: Study = import_module(f"fedkeys.experiments.studies.{self.name}").STUDY
        of_the_text = {name: value for name, value in changes.items() if name in ("corpus", "split")}
        settings = {name: value for name, value in changes.items() if name not in of_the_text}
        trial = Trial(length=self.length, **of_the_text)
        arms = planned_arms(study, trial, settings)
        folder = self.folder / folder_name(changes) if changes else self.folder
        files, runs = [folder / f"{self.name}.csv", folder / f"{self.name}.png"], folder / self.name
        to_tune = not study.fixed_rates and rate_setting(arms[0]) not in changes
        search = to_tune and (search or rate_setting(arms[0]) not in arms[0].settings)
        for file in files:
            _refuse_foreign(file, runs)
        with locked(folder):
            rates = await self._search(study, trial, settings, runs / "search") if search else {}
            arms = [at_rate(arm, rates[arm.rate_of or arm.name]) if rates else arm for arm in arms]
            results = await self._run_arms(study, arms, trial, runs / f"length-{self.length:g}")
            table = {arm: [_row(study, run) for run in each] for arm, each in results.items()}
            _write(files[0], self._csv(table), runs)
            _write(files[1], self._png(study, results, changes), runs)
        diverged = [arm for arm, each in results.items() if any(run.diverged for run in each)]
        notes = [f"Training diverged in {'; '.join(diverged)}."] if diverged else []
        if changes and to_tune and not search:
            notes.append("The learning rates were chosen for the usual settings; --search chooses them for these.")
        return Finding(table, notes, files)

    async def _search(self, study: Study, trial: Trial, settings: Mapping[str, Any], folder: Path) -> dict[str, float]:
        trial = trial._replace(length=min(self.length, 1))
        arms = [arm for arm in planned_arms(study, trial, settings) if not arm.rate_of]
        expected = _TRIES_EXPECTED * len(arms)
        with self.bar("Searching for rates") as show:
            async with Runner.in_this_process(self.cores, lambda done: show(min(done / expected, 0.99))) as runner:
                rates = await all_of(search_rate(runner, study, arm, trial, folder) for arm in arms)
        return {arm.name: rate for arm, rate in zip(arms, rates, strict=True)}

    async def _run_arms(self, study: Study, arms: list[Arm], trial: Trial, folder: Path) -> Results:
        wanted = [(arm, trial._replace(seed=seed)) for seed in self.seeds for arm in arms]
        with self.bar(f"{len(wanted)} runs") as show:
            async with Runner.in_this_process(self.cores, lambda done: show(done / len(wanted))) as runner:
                runs = await all_of(run_arm(runner, study, arm, each, folder) for arm, each in wanted)
        for run in runs:
            run.twins.update({other.arm: other for other in runs if other.trial == run.trial})
        return {arm.name: [run for run in runs if run.arm == arm.name] for arm in arms}

    def _csv(self, table: Table) -> bytes:
        rows: list[dict[str, Any]] = []
        for arm, of_arm in table.items():
            rows += [{"arm": arm, "seed": seed, **row} for seed, row in zip(self.seeds, of_arm, strict=True)]
        return csv_table(rows, rows[0])

    def _png(self, study: Study, results: Results, changes: Mapping[str, Any]) -> bytes:
        seeds = "one seed" if len(self.seeds) == 1 else f"mean and range of {len(self.seeds)} seeds"
        network = f"an LSTM of {study.base['hidden']} units" if study.base else "the standard network"
        changed = f"\nChanged from that: {label(changes)}" if changes else ""
        figure = figure_of(QUESTIONS[self.name], f"{study.caption}; {network}; {seeds}{changed}", study.panels, results)
        picture = io.BytesIO()
        figure.savefig(picture, dpi=100, format="png")
        return picture.getvalue()


def _row(study: Study, run: Run) -> dict[str, float | None]:
    return {"learning_rate": run.rate} | {name: measured(measure, run) for name, measure in study.columns.items()}


def _receipt(data: bytes, runs: Path) -> Path:
    """Name the empty file which says that an experiment wrote these very bytes."""
    return runs / ".written" / hashlib.sha256(data).hexdigest()


def _refuse_foreign(file: Path, runs: Path) -> None:
    with trying_to(f"read {file}"):
        if file.exists() and not _receipt(file.read_bytes(), runs).exists():
            raise InputError(f"{file} is edited, or isn't this experiment's. Move it, or choose another --out.")


def _write(file: Path, data: bytes, runs: Path) -> None:
    _refuse_foreign(file, runs)  # again, since the runs take minutes
    with trying_to(f"write {file}", RunError, "The runs are kept."), replacing(file) as unfinished:
        receipt = _receipt(data, runs)
        receipt.parent.mkdir(exist_ok=True)
        receipt.touch()
        unfinished.write_bytes(data)
