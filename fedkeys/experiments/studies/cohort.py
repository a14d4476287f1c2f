"""More phones a round, at several amounts of local work: Table 1 of McMahan et al. 2017."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, figure_of

_TARGET = 0.33
_FRACTIONS = (0.02, 0.1, 0.3)
_WORK = {f"E={e}, B={b}": {"epochs": e, "batch_size": b} for e, b in ((1, "all"), (1, 10), (3, 10))}


def _name(work: str, fraction: float) -> str:
    return f"{work}, C={fraction}"


def _arms(size: Size) -> list[Arm]:
    usual = {"rounds": size.of(32), "eval_every": 2}
    return [
        Arm(_name(work, fraction), lambda trial: Parts(people(50, trial)), usual | settings | {"fraction": fraction})
        for work, settings in _WORK.items()
        for fraction in reversed(_FRACTIONS)
    ]


_COLUMNS = ("rounds_to_target", "accuracy", "bits_per_char")


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    return {"rounds_to_target": run.reaches(_TARGET), "accuracy": run.accuracy, "bits_per_char": run.bits}


def _draw(figure: Figure, results: Results, _: Table) -> None:
    made = plots.panels(figure, *((work, "rounds", "held-out accuracy (%)") for work in _WORK))
    for axes, work in zip(made, _WORK, strict=True):
        arms = {f"C={c} ({50 * c:.0f} of 50)": results[_name(work, c)] for c in _FRACTIONS}
        plots.curves(axes, arms, plots.accuracy_by("round"))
        plots.mark_target(axes, _TARGET)
    for axes in made[1:]:
        axes.sharey(made[0])
    made[0].autoscale(axis="y")


def _conclude(means: Mapping[str, Measures]) -> str:
    gains = []
    for work in _WORK:
        one, many = (means[_name(work, fraction)]["accuracy"] for fraction in (_FRACTIONS[0], _FRACTIONS[-1]))
        gains.append(f"{figure_of(one and many and 100 * (many - one), '{:+.1f} points')} at {work}")
    return f"In the same rounds, 15 phones a round instead of one changed accuracy by {'; '.join(gains)}."


STUDY = Study(
    "50 phones with 2,000 characters of chat each, all available", _arms, _COLUMNS, _measure, _draw, _conclude
)
