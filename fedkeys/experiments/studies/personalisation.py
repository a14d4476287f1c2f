"""One global model against a model for each phone: fine-tuned, FedPer's and Ditto's, on that phone's held-out text."""

import csv
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fedkeys.algorithms import fedavg
from fedkeys.algorithms.interface import Algorithm, LocalTask
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import two_kinds
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, column, figure_of, twin
from fedkeys.models.weights import Weights
from fedkeys.recording.paths import PHONES

_PHONES, _GLOBAL = 16, "global"
# Four times the usual text, or there would be too little to learn a person from.
_CHARS = 8_000
_FINE_TUNING_RATES = (0.5, 2)
_ALGORITHMS: dict[str, dict[str, object]] = {
    "FedPer": {"algorithm": "fedper"},
    **{f"Ditto λ={pull}": {"algorithm": "ditto", "proximal": pull} for pull in (0.006, 0.03, 0.15)},
}


def _fine_tuned(rate: float, task: LocalTask) -> Weights:
    """Train the global model on the phone's own text, for as many steps as in a round."""
    change = fedavg.client_update(replace(task, work=task.work.replace(learning_rate=rate))).change
    return {name: value + change[name] for name, value in task.model.items()}


def _arms(size: Size) -> list[Arm]:
    rounds = size.of(12)

    # At a steady rate, any small step would improve the last model, and would pass for personalisation.
    def slowing(round: int, work: LocalWork) -> LocalWork:
        return work.replace(learning_rate=work.learning_rate * float(np.clip(2 - 2 * round / rounds, 0.05, 1)))

    def phones(algorithm: Algorithm | None, trial: Trial) -> Parts:
        return Parts(two_kinds(_PHONES, trial, _CHARS), local_work=slowing, algorithm=algorithm)

    usual, built_in = {"cohort": 8, "rounds": rounds, "eval_every": rounds}, partial(phones, None)
    fine_tuners = {rate: Algorithm(personal_model=partial(_fine_tuned, rate)) for rate in _FINE_TUNING_RATES}
    return [
        Arm(_GLOBAL, built_in, usual),
        *(Arm(f"fine-tuned at {r}", partial(phones, each), usual, rate_of=_GLOBAL) for r, each in fine_tuners.items()),
        *(Arm(name, built_in, usual | settings) for name, settings in _ALGORITHMS.items()),
    ]


def _bits_by_phone(run: Run) -> NDArray[np.float64]:
    """Read each phone's loss under the model that it would type on."""
    with (run.folder / PHONES).open(newline="", encoding="utf-8") as file:
        return np.array(
            [row.get("personal_bits_per_char", row["bits_per_char"]) for row in csv.DictReader(file)], float
        )


def _gains(run: Run, results: Results) -> NDArray[np.float64] | None:
    """Give the bits a character that each phone saves against the global arm's model."""
    baseline = twin(run, results[_GLOBAL])
    return None if run.diverged or baseline.diverged else _bits_by_phone(baseline) - _bits_by_phone(run)


_COLUMNS = ("own_accuracy", "own_bits", "newcomer_bits", "helped_share", "chat_bits_saved", "shakespeare_bits_saved")


def _measure(arm: str, run: Run, results: Results) -> Measures:
    last = run.scored[-1]
    measures = {
        "own_accuracy": last.personal_accuracy or last.accuracy,
        "own_bits": last.personal_bits_per_char or last.bits_per_char,
        "newcomer_bits": last.bits_per_char,
    }
    if arm != _GLOBAL and (gains := _gains(run, results)) is not None:
        chat, shakespeare = map(fmean, np.split(gains, 2))
        measures |= {"helped_share": fmean(gains > 0), "chat_bits_saved": chat, "shakespeare_bits_saved": shakespeare}
    return measures


def _draw(figure: Figure, results: Results, table: Table) -> None:
    by_phone, by_kind = plots.panels(
        figure,
        ("What each phone gains from its own model", "phones, from the least helped", "bits a character saved"),
        ("The mean gain of each kind of phone", "", "bits a character saved"),
    )

    def in_order(run: Run) -> plots.Points:
        gains = _gains(run, results)
        return ([], []) if gains is None else (range(1, len(gains) + 1), sorted(gains))

    personal = {arm: runs for arm, runs in results.items() if arm != _GLOBAL}
    plots.curves(by_phone, personal, in_order)
    kinds = {"chat": "chat_bits_saved", "Shakespeare": "shakespeare_bits_saved"}
    plots.bars(by_kind, {kind: {arm: column(table[arm], key) for arm in personal} for kind, key in kinds.items()})
    for axes in (by_phone, by_kind):
        axes.axhline(0, color="black", linewidth=0.8)


def _conclude(means: Mapping[str, Measures]) -> str:
    baseline = means[_GLOBAL]["own_bits"]

    def effect(row: Measures) -> str:
        change = figure_of(baseline and row["own_bits"] and row["own_bits"] - baseline, "{:+.3f}")
        return f"{change} (better for {figure_of(row['helped_share'], '{:.0%}')} of the phones)"

    effects = "; ".join(f"{arm} by {effect(row)}" for arm, row in means.items() if arm != _GLOBAL)
    return (
        f"With one global model, the held-out loss was {figure_of(baseline, '{:.3f}')} bits a character. "
        f"The phones' own models changed that as follows: {effects}."
    )


STUDY = Study(
    "8 phones of chat and 8 of Shakespeare, with 8,000 characters each, 8 a round, E=1, B=10",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
)
