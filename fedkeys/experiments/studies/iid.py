"""The same text dealt evenly, by person, and by word.

Dealing by word also destroys the order of the words. The control loses that order too, but is dealt evenly.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people, shuffled_words
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, figure_of

_SPLITS = {"IID": "iid", "by person": "person", "skewed": "skewed"}
_CONTROL = "shuffled words, IID"


def _phones(split: str, trial: Trial) -> Parts:
    return Parts(people(50, trial, split=split))


def _control(trial: Trial) -> Parts:
    return Parts(shuffled_words(people(50, trial, split="iid"), trial.seed))


def _arms(size: Size) -> list[Arm]:
    settings = {"cohort": 5, "epochs": 2, "rounds": size.of(50), "eval_every": 1, "max_examples": 40}
    arms = [Arm(name, partial(_phones, split), settings | {"split": split}) for name, split in _SPLITS.items()]
    return [*arms, Arm(_CONTROL, _control, settings | {"split": "iid"})]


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
    def change(arm: str, against: str) -> str:
        new, old = means[arm]["late_accuracy"], means[against]["late_accuracy"]
        return figure_of(new and old and 100 * (new - old), "{:+.1f} points")

    swings = (figure_of(means[arm]["accuracy_swing"], "{:.2%}") for arm in ("skewed", _CONTROL))
    return (
        f"Over the second half, IID text gave an accuracy of {figure_of(means['IID']['late_accuracy'], '{:.1%}')}. "
        f"Giving each phone one person's text changed that by {change('by person', 'IID')}. "
        f"Shuffling the words changed it by {change(_CONTROL, 'IID')}, and skewing them among the phones by a further "
        f"{change('skewed', _CONTROL)}. From round to round, accuracy moved by {next(swings)} with the skew, and by "
        f"{next(swings)} without."
    )


STUDY = Study(
    "50 phones share 100,000 characters of chat, 5 a round, E=2, B=10", _arms, _COLUMNS, _measure, _draw, _conclude
)
