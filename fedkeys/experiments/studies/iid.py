"""The same text dealt evenly, by person, and by word."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, figure_of

_SPLITS = {"IID": "iid", "by person": "person", "skewed": "skewed"}


def _phones(split: str, trial: Trial) -> Parts:
    return Parts(people(50, trial, split=split))


def _arms(size: Size) -> list[Arm]:
    settings = {"cohort": 5, "epochs": 2, "rounds": size.of(50), "eval_every": 1, "max_examples": 40}
    return [Arm(name, partial(_phones, split), settings | {"split": split}) for name, split in _SPLITS.items()]


_COLUMNS = ("late_accuracy", "best_accuracy", "accuracy_swing")


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    accuracies = np.array([record.accuracy for record in run.scored])
    late = accuracies[len(accuracies) // 2 :]
    return {
        "late_accuracy": float(late.mean()),
        "best_accuracy": float(accuracies.max()),
        "accuracy_swing": float(np.abs(np.diff(late)).mean()),
    }


def _best_so_far(run: Run) -> plots.Points:
    rounds, accuracies = plots.accuracy_by("round")(run)
    return rounds, np.maximum.accumulate(np.array(accuracies)).tolist()


def _draw(figure: Figure, results: Results, _: Table) -> None:
    axes = plots.panels(
        figure,
        ("Every round, of the first seed alone", "rounds", "held-out accuracy (%)"),
        ("Best so far, which hides the swings", "rounds", "held-out accuracy (%)"),
    )
    plots.curves(axes[0], {arm: runs[:1] for arm, runs in results.items()}, plots.accuracy_by("round"))
    plots.curves(axes[1], results, _best_so_far)
    axes[1].sharey(axes[0])


def _conclude(means: Mapping[str, Measures]) -> str:
    accuracy, swing = (
        ", ".join(f"{figure_of(row[key], pattern)} {arm}" for arm, row in means.items())
        for key, pattern in (("late_accuracy", "{:.1%}"), ("accuracy_swing", "{:.2%}"))
    )
    return f"Over the second half, accuracy averaged {accuracy}. From round to round it moved by {swing}."


STUDY = Study(
    "50 phones share 100,000 characters of chat, 5 a round, E=2, B=10", _arms, _COLUMNS, _measure, _draw, _conclude
)
