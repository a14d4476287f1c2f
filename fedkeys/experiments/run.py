"""One experiment, from its name to its table, its plot and its finding."""

import asyncio
import csv
from collections.abc import Callable, Coroutine, Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fedkeys.errors import RunError
from fedkeys.experiments.arms import NETWORK, ArmRunner
from fedkeys.experiments.plots import new_figure
from fedkeys.experiments.rates import search_rate, store_rates, stored_rates
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import QUICK, Results, Size, Study, Table, Trial, mean
from fedkeys.files import locked

T = TypeVar("T")
ProgressBar = Callable[[str], AbstractContextManager[Callable[[float], None]]]
_TRIES_EXPECTED = 3.5


class Finding(NamedTuple):
    table: Table
    conclusion: str
    files: list[Path]


async def run_experiment(name: str, size: Size, folder: Path, cores: int, bar: ProgressBar, *, search: bool) -> Finding:
    study: Study = import_module(f"fedkeys.experiments.studies.{name}").STUDY
    for arm in study.arms(size):
        arm.phones(Trial(0, tuning=False))  # a missing corpus is named before any work is done
    with locked(folder):
        rates = stored_rates(name, folder)
        if search or any((arm.rate_of or arm.name) not in rates for arm in study.arms(size)):
            rates = await _search(study, folder / name, cores, bar)
        store_rates(name, folder, rates)
        results = await _run_arms(study, size, rates, folder / name, cores, bar)
        return _write_up(name, study, size, results, folder)


async def _search(study: Study, folder: Path, cores: int, bar: ProgressBar) -> dict[str, float]:
    arms = [arm for arm in study.arms(QUICK) if not arm.rate_of]
    with bar("Searching for rates") as show:
        async with ArmRunner(folder, cores, lambda runs: show(min(runs / len(arms) / _TRIES_EXPECTED, 0.99))) as runner:
            rates = await _all(search_rate(runner, arm, study.target) for arm in arms)
    return {arm.name: rate for arm, rate in zip(arms, rates, strict=True)}


async def _run_arms(
    study: Study, size: Size, rates: dict[str, float], folder: Path, cores: int, bar: ProgressBar
) -> Results:
    arms = study.arms(size)
    wanted = [(arm, Trial(seed, tuning=False)) for seed in size.seeds for arm in arms]
    with bar(f"{len(wanted)} runs") as show:
        async with ArmRunner(folder, cores, lambda runs: show(runs / len(wanted))) as runner:
            runs = await _all(
                runner.run(arm, trial, rates[arm.rate_of or arm.name], size.name) for arm, trial in wanted
            )
    return {arm.name: runs[index :: len(arms)] for index, arm in enumerate(arms)}


async def _all(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


def _write_up(name: str, study: Study, size: Size, results: Results, folder: Path) -> Finding:
    table = study.table(results)
    rows = [
        {"arm": arm, "seed": seed, **row} for arm in table for seed, row in zip(size.seeds, table[arm], strict=True)
    ]
    seeds = "one seed" if len(size.seeds) == 1 else f"mean and range of {len(size.seeds)} seeds"
    figure = new_figure(QUESTIONS[name], f"{study.setting}; {NETWORK}; {seeds}")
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
    warning = f" Training diverged in {'; '.join(diverged)}: try --search." if diverged else ""
    return Finding(table, study.conclude(means) + warning, files)
