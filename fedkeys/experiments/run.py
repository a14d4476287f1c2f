"""One experiment, from its name to its table, its plot and its finding."""

import csv
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from fedkeys.errors import RunError
from fedkeys.experiments.arms import NETWORK, rate_setting, run_arm
from fedkeys.experiments.changes import changed_study, changed_trial
from fedkeys.experiments.plots import new_figure
from fedkeys.experiments.rates import search_rate, store_rates, stored_rates
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import QUICK, Results, Size, Study, Table, Trial, mean
from fedkeys.files import locked
from fedkeys.sweeps.grid import folder_name, label
from fedkeys.sweeps.runner import Runner, all_of

ProgressBar = Callable[[str], AbstractContextManager[Callable[[float], None]]]
_TRIES_EXPECTED = 3.5
_NOT_TUNED = "The learning rates were chosen for the usual settings; --search chooses them for these."


class Finding(NamedTuple):
    table: Table
    conclusion: str
    files: list[Path]


async def run_experiment(
    name: str, size: Size, folder: Path, cores: int, bar: ProgressBar, *, search: bool, changes: Mapping[str, Any] = {}
) -> Finding:
    """Run what is missing of an experiment, and write it up. With `changes`, all goes into a folder named for them."""
    usual: Study = import_module(f"fedkeys.experiments.studies.{name}").STUDY
    study, trial = changed_study(usual, changes), changed_trial(changes)
    arms = study.arms(size)
    for arm in arms:
        arm.phones(trial)  # a missing corpus is named before any work is done
    folder = folder / folder_name(changes) if changes else folder
    with locked(folder):
        rates = stored_rates(name, folder)
        # A rate for the phones is no rate for the server.
        search |= list(map(rate_setting, arms)) != list(map(rate_setting, usual.arms(size)))
        search |= any((arm.rate_of or arm.name) not in rates for arm in arms if not arm.rate)
        if search:
            rates |= await _search(study, trial, folder / name, cores, bar)
        if to_tune := any(not arm.rate for arm in arms):
            store_rates(name, folder, rates)
        results = await _run_arms(study, size, trial, rates, folder / name, cores, bar)
        finding = _write_up(name, study, size, results, folder, changes)
    if changes and to_tune and not (folder / name / "search").exists():
        return finding._replace(conclusion=f"{finding.conclusion} {_NOT_TUNED}")
    return finding


async def _search(study: Study, trial: Trial, folder: Path, cores: int, bar: ProgressBar) -> dict[str, float]:
    arms = [arm for arm in study.arms(QUICK) if not (arm.rate_of or arm.rate)]
    with bar("Searching for rates") as show:
        runner = Runner.in_this_process(cores, lambda runs: show(min(runs / len(arms) / _TRIES_EXPECTED, 0.99)))
        async with runner:
            rates = await all_of(search_rate(runner, arm, trial, study.target, folder / "search") for arm in arms)
    return {arm.name: rate for arm, rate in zip(arms, rates, strict=True)}


async def _run_arms(
    study: Study, size: Size, trial: Trial, rates: dict[str, float], folder: Path, cores: int, bar: ProgressBar
) -> Results:
    arms = study.arms(size)
    wanted = [(arm, trial._replace(seed=seed)) for seed in size.seeds for arm in arms]
    with bar(f"{len(wanted)} runs") as show:
        async with Runner.in_this_process(cores, lambda runs: show(runs / len(wanted))) as runner:
            runs = await all_of(
                run_arm(runner, arm, each, arm.rate or rates[arm.rate_of or arm.name], folder / size.name)
                for arm, each in wanted
            )
    return {arm.name: runs[index :: len(arms)] for index, arm in enumerate(arms)}


def _write_up(
    name: str, study: Study, size: Size, results: Results, folder: Path, changes: Mapping[str, Any] = {}
) -> Finding:
    table = study.table(results)
    rows = [
        {"arm": arm, "seed": seed, **row} for arm in table for seed, row in zip(size.seeds, table[arm], strict=True)
    ]
    seeds = "one seed" if len(size.seeds) == 1 else f"mean and range of {len(size.seeds)} seeds"
    changed = f"\nChanged from that: {label(changes)}" if changes else ""
    figure = new_figure(QUESTIONS[name], f"{study.setting}; {study.network or NETWORK}; {seeds}{changed}")
    study.draw(figure, results, table)
    files = [folder / f"{name}.csv", folder / f"{name}.png"]
    try:
        with files[0].open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, ["arm", "seed", "learning_rate", *study.columns])
            writer.writeheader()
            writer.writerows(rows)
        figure.savefig(files[1], dpi=100)
    except OSError as error:
        raise RunError(f"Can't write {error.filename or folder}: {error.strerror}. The runs are kept.") from error
    means = {arm: {key: mean(row[key] for row in rows) for key in rows[0]} for arm, rows in table.items()}
    diverged = [arm for arm, runs in results.items() if any(run.diverged for run in runs)]
    diverged = [arm for arm in diverged if arm not in study.meant_to_diverge]
    warning = f" Training diverged in {'; '.join(diverged)}: try --search." if diverged else ""
    return Finding(table, study.conclude(means) + warning, files)
