"""A whole sweep: its runs, and `sweep.csv`, which has a row for each."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fedkeys.config import Config
from fedkeys.config.options import IMPORTED, SETTINGS
from fedkeys.config.resolve import only_for_others
from fedkeys.cpu import usable_cores
from fedkeys.errors import InputError, RunError, flag
from fedkeys.importing import refuse_recorded
from fedkeys.recording.folder import RunFolder, stored_summary
from fedkeys.recording.paths import SWEEP, SWEEPS, runs_in
from fedkeys.recording.summary import Summary
from fedkeys.recording.tables import csv_table
from fedkeys.setup.brokers import check_broker
from fedkeys.sweeps.folder import sweeping_in, write_whole
from fedkeys.sweeps.grid import INCIDENTAL, Variation, deciding_settings, folder_name, label, varied_config
from fedkeys.sweeps.lanes import LocalLane, PlannedRun, ProcessLane
from fedkeys.sweeps.runner import Runner, all_of

Row = dict[str, Any]
_FIRST_RESULTS = ("stopped", "rounds_done", "accuracy", "bits_per_char")


class SweepResult(NamedTuple):
    folder: Path
    rows: list[Row]
    """One for each variation, in their order."""
    errors: list[InputError | RunError]


def sweep_folder(config: Config, variations: list[Variation]) -> Path:
    """Name the folder after what is varied, unless `out` does, so that the same command goes on with the same sweep."""
    varied = [flag(name).removeprefix("--") for name in SETTINGS if name in variations[0] and name != "seed"]
    return Path(config.out or SWEEPS / ("+".join(varied) or "seeds"))


async def run_sweep(
    common: PlannedRun,
    variations: list[Variation],
    on_progress: Callable[[float], None],
    note: Callable[[str], None],
    script: Mapping[str, object] | None = None,
) -> SweepResult:
    """Finish a run for each variation. One that fails doesn't stop the others, and is tried again the next time.

    `script` holds a script's parts as it gave them, by which the runs of another script are told from its own.
    """
    folder = sweep_folder(common.config, variations)
    planned = [_planned(common, variation, folder) for variation in variations]
    runs = list(_each_with_what_it_reads(planned, asked={*common.config.given(), *variations[0]}))
    with sweeping_in(folder, runs, script or {}):
        table, errors = _Table(folder, runs, variations), []
        to_do = [run for run in runs if not RunFolder(run.folder).has_ended()]
        if len(to_do) < len(runs):
            note(f"{len(runs) - len(to_do)} of the {len(runs)} runs in {folder} are done already.")
        runner = _runner(common, to_do, lambda done: on_progress(done / len(runs)), note)

        async def finish(run: PlannedRun, variation: Variation) -> None:
            failure = None
            try:
                await runner.finish(run)
            except (InputError, RunError) as error:
                errors.append(failure := error)
                runner.advance(run.folder, 1)
            if run in to_do:
                note(f"{label(variation)}: {_in_brief(table.update(run, failure))}")

        async with runner:
            table.write()
            await all_of(map(finish, runs, variations))
    if len(errors) == len(runs) and len(set(map(str, errors))) == 1:
        raise errors[0]
    return SweepResult(folder, [table.rows[run.folder] for run in runs], errors)


def _planned(common: PlannedRun, variation: Variation, folder: Path) -> PlannedRun:
    cores_only = isinstance(common.config.workers, int)  # they are the whole sweep's
    shared = replace(common.config, workers=None) if cores_only else common.config
    config = varied_config(shared, variation, common.parts)
    check_broker(config.broker)
    for name in IMPORTED:  # here, since a lane's process can't tell where its settings came from
        refuse_recorded(name, getattr(config, name))
    return replace(common, config=replace(config, out=folder / folder_name(variation), resume=None))


def _each_with_what_it_reads(runs: list[PlannedRun], asked: Set[str]) -> Iterator[PlannedRun]:
    for run, names in zip(runs, only_for_others([(run.config, run.parts) for run in runs], asked), strict=True):
        unset: dict[str, Any] = dict.fromkeys(names)
        yield replace(run, config=replace(run.config, **unset))


def _runner(
    common: PlannedRun, runs: list[PlannedRun], on_progress: Callable[[float], None], note: Callable[[str], None]
) -> Runner:
    cores = common.config.workers if isinstance(common.config.workers, int) else usable_cores()
    if any(run.config.workers or run.config.run_id for run in runs):  # such a run wants the machine, or a name, alone
        return Runner([LocalLane(cores)], on_progress, note)
    if not common.is_only_settings:
        return Runner.in_this_process(cores, on_progress, note)
    lanes = max(1, min(cores, len(runs)))
    return Runner([ProcessLane(min(cores // lanes, 8)) for _ in range(lanes)], on_progress, note)


class _Table:
    """Keeps `sweep.csv` up to date. It also has the runs that earlier sweeps left in the folder."""

    def __init__(self, folder: Path, runs: list[PlannedRun], variations: list[Variation]) -> None:
        self._file, self._varied = folder / SWEEP, list(variations[0])
        self._settings = {
            run.folder: deciding_settings(run.config)
            | {name: value for name, value in each.items() if name in INCIDENTAL}
            for run, each in zip(runs, variations, strict=True)
        }
        for earlier in runs_in(folder):
            if earlier not in self._settings and (given := RunFolder(earlier).read_given()):
                self._settings[earlier] = deciding_settings(given)
        self.rows = {each: self._row(each) for each in self._settings}

    def update(self, run: PlannedRun, failure: InputError | RunError | None) -> Row:
        failed = {"stopped": "failed", "error": str(failure)} if failure else {}
        self.rows[run.folder] = self._row(run.folder) | failed
        self.write()
        return self.rows[run.folder]

    def write(self) -> None:
        columns = dict.fromkeys(name for row in self.rows.values() for name in row if name not in ("error", "folder"))
        write_whole(self._file, csv_table(self.rows.values(), [*columns, "error", "folder"]))

    def _row(self, folder: Path) -> Row:
        """Give the varied settings, the main results, the other settings, and the other results."""
        settings, diverged = self._settings[folder], RunFolder(folder).read_divergence()
        summary = Summary(stored_summary(folder))
        results = {"rounds_done": summary.get("rounds"), **summary.to_dict()}
        results = {name: value for name, value in results.items() if name not in (*SETTINGS, "format")}
        first = {name: settings.get(name) for name in self._varied} | dict.fromkeys(_FIRST_RESULTS)
        ending = {"stopped": "diverged", "error": diverged} if diverged else {"error": None}
        return first | settings | results | ending | {"folder": str(folder)}


def _in_brief(row: Row) -> str:
    if row["error"]:
        return f"{row['stopped']}. {row['error']}"
    result = "done" if row["accuracy"] is None else f"accuracy {row['accuracy']:.1%}"
    return f"{result} at round {row['rounds_done']}"
