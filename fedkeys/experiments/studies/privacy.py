"""What a model memorises, what noise costs, and what a single report gives away."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import canaries, plots
from fedkeys.experiments.eavesdropping import PRINTABLE, Overheard, overhear
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, column, figure_of
from fedkeys.models.files import KEYBOARD, WEIGHTS
from fedkeys.models.weights import load_weights

_TUNED = {"algorithm": "tuned", "selection": "random", "eval_every": 10_000, "clip_norm": 0.1}
_NOISED = "noised, ε=8"
_AUDITED: dict[str, dict[str, Any]] = {
    "plain": {"clip_norm": None},
    "clipped": {},
    _NOISED: {"dp_epsilon": 8, "dp_repeatable": True},
}
_COHORTS, _EPSILONS, _FLEET = (60, 20, 6), (2, 16, 128, None), 360
_EXPOSURES = [f"exposure_{times}x" for times in canaries.REPEATS]


def _name(cohort: int, epsilon: float | None) -> str:
    return f"cohort {cohort}, ε={epsilon or '∞'}"


def _with_secrets(trial: Trial) -> Parts:
    return Parts(canaries.planted(people(30, trial), trial.seed))


def _arms(size: Size) -> list[Arm]:
    audit = _TUNED | {"cohort": 10, "rounds": size.of(100), "max_examples": 28}
    arms = [Arm(name, _with_secrets, audit | settings) for name, settings in _AUDITED.items()]
    for cohort in _COHORTS:
        for epsilon in _EPSILONS:
            settings = _TUNED | {"cohort": cohort, "rounds": size.of(24), "max_examples": 10}
            settings |= {"dp_epsilon": epsilon, "dp_repeatable": True} if epsilon else {}
            arms.append(Arm(_name(cohort, epsilon), lambda trial: Parts(people(_FLEET, trial)), settings))
    return arms


def _exposures(run: Run) -> list[float]:
    secrets = canaries.secrets(run.trial.seed).values()
    return [fmean(canaries.exposure(run.folder / KEYBOARD, code) for code in codes) for codes in secrets]


def _overheard(run: Run, *, masked: bool) -> Overheard:
    return overhear(load_weights(run.folder / WEIGHTS), people(1, run.trial)[0], masked=masked)


def _telling(run: Run, *, masked: bool) -> float:
    """Masks are new every time, and one draw strays far from chance."""
    return fmean(_overheard(run, masked=masked).telling for _ in range(30 if masked else 1))


_COLUMNS = ("accuracy", *_EXPOSURES, "open_report_auc", "masked_report_auc")


def _measure(arm: str, run: Run, _: Results) -> Measures:
    measures = {"accuracy": run.accuracy}
    if arm in _AUDITED:
        measures |= zip(_EXPOSURES, _exposures(run), strict=True)
    if arm == "plain":
        measures |= {"open_report_auc": _telling(run, masked=False), "masked_report_auc": _telling(run, masked=True)}
    return measures


def _draw(figure: Figure, results: Results, table: Table) -> None:
    figure.set_figheight(8)
    movement = "how far its embedding moves"
    memorised, cost, *reports = plots.panels(
        figure,
        (
            f"Secrets of {canaries.DIGITS} digits, among 30 phones",
            "times that one phone typed it",
            "exposure (bits of 16.6)",
        ),
        (f"The cost of noise, with {_FLEET} phones", "ε, at δ = 10⁻⁶", "held-out accuracy (%)"),
        ("One phone's report, in the open", "character", movement),
        ("The same report, masked", "character", movement),
        rows=2,
    )
    places = range(len(canaries.REPEATS))
    plots.lines(
        memorised, {arm: [(places, [row[key] for key in _EXPOSURES]) for row in table[arm]] for arm in _AUDITED}
    )
    memorised.set_xticks(places, list(map(str, canaries.REPEATS)))
    places, seeds = range(len(_EPSILONS)), range(len(results["plain"]))
    accuracies = {
        f"cohort {c}": [(places, column([table[_name(c, e)][n] for e in _EPSILONS], "accuracy", 0.01)) for n in seeds]
        for c in _COHORTS
    }
    plots.lines(cost, accuracies)
    cost.set_xticks(places, [str(epsilon or "no noise") for epsilon in _EPSILONS])
    if results["plain"][0].diverged:
        return
    for axes, masked in zip(reports, (False, True), strict=True):
        typed, moved = _overheard(results["plain"][0], masked=masked)
        axes.plot(PRINTABLE[typed], moved[typed], "o", color="#0072b2", markersize=4, label="typed on this phone")
        axes.plot(PRINTABLE[~typed], moved[~typed], "x", color="#d55e00", markersize=4, label="never typed")
        axes.set_xticks(list(b"!0AMZamz"), list("!0AMZamz"))
    reports[0].legend(fontsize=8.5)


def _conclude(means: Mapping[str, Measures]) -> str:
    most, largest = canaries.REPEATS[-1], _COHORTS[0]
    exposed = ", ".join(f"{figure_of(means[arm][f'exposure_{most}x'], '{:.1f}')} ({arm})" for arm in _AUDITED)
    cost = ", ".join(f"{figure_of(means[_name(largest, e)]['accuracy'], '{:.1%}')} at ε={e or '∞'}" for e in _EPSILONS)
    open_, masked = (figure_of(means["plain"][f"{kind}_report_auc"], "{:.0%}") for kind in ("open", "masked"))
    return (
        f"A secret typed {most} times was exposed by this many bits: {exposed}. With a cohort of {largest}, accuracy "
        f"was {cost}. One report told a typed character from another {open_} of the time, and {masked} when masked."
    )


STUDY = Study("Phones with 2,000 characters of chat each, under tuned", _arms, _COLUMNS, _measure, _draw, _conclude)
