"""Rounds and bytes to a target, over local epochs and batch sizes: Table 2 of McMahan et al. 2017."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people, pooled
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, figure_of

_TARGET = 0.35
_FEDSGD, _POOLED = "FedSGD (E=1, B=all)", "pooled SGD, B=10"
_GRID = {(1, "all"): 300, (5, "all"): 80, (1, 10): 100, (5, 10): 40}
_ALONE = [f"phone {number} alone" for number in (1, 2, 3)]


def _pooled(chosen: slice, trial: Trial) -> Parts:
    everyone = people(50, trial)
    return Parts(pooled(everyone[chosen], judged_on=everyone))


def _arms(size: Size) -> list[Arm]:
    def arm(name: str, phones: slice | None, rounds: int, **settings: object) -> Arm:
        settings |= {"rounds": size.of(rounds), "eval_every": max(1, rounds // 25)}
        fleet = partial(_pooled, phones) if phones else lambda trial: Parts(people(50, trial))
        return Arm(name, fleet, settings, progress=lambda record: (record.accuracy or 0) >= _TARGET + 0.02)

    federated = [
        arm(_FEDSGD if rounds == 300 else f"FedAvg E={e}, B={b}", None, rounds, cohort=5, epochs=e, batch_size=b)
        for (e, b), rounds in _GRID.items()
    ]
    alone = [arm(name, slice(index, index + 1), 12, cohort=1, epochs=5) for index, name in enumerate(_ALONE)]
    return [*federated, arm(_POOLED, slice(0, None), 40, cohort=1, max_examples=250), *alone]


_COLUMNS = ("rounds_to_target", "bytes_up_to_target", "chars_trained_to_target", "best_accuracy")


def _measure(arm: str, run: Run, _: Results) -> Measures:
    return {
        "rounds_to_target": run.reaches(_TARGET),
        "bytes_up_to_target": run.reaches(_TARGET, "bytes_up") if arm.startswith("Fed") else None,
        "chars_trained_to_target": run.reaches(_TARGET, "chars_trained"),
        "best_accuracy": max((record.accuracy or 0 for record in run.scored), default=None),
    }


def _draw(figure: Figure, results: Results, _: Table) -> None:
    by_round, by_bytes = plots.panels(
        figure,
        ("A round of pooled or lone training has the characters of one at E=1", "rounds", "held-out accuracy (%)"),
        ("The federated arms", "megabytes uploaded (as many go down)", "held-out accuracy (%)"),
    )
    for axes in (by_round, by_bytes):
        axes.set_xscale("log")
    shown = {arm: runs for arm, runs in results.items() if arm not in _ALONE}
    shown["three phones, each alone"] = [run for arm in _ALONE for run in results[arm]]
    plots.curves(by_round, shown, plots.accuracy_by("round"))
    federated = {arm: runs for arm, runs in results.items() if arm.startswith("Fed")}
    plots.curves(by_bytes, federated, plots.accuracy_by("bytes_up", 1e6), legend=False)
    by_round.set_xlim(0.8, 1_500)  # room for the legend
    for axes in (by_round, by_bytes):
        plots.mark_target(axes, _TARGET)


def _conclude(means: Mapping[str, Measures]) -> str:
    rounds = {arm: row["rounds_to_target"] for arm, row in means.items()}
    best = min((arm for arm in means if arm.startswith("FedAvg")), key=lambda arm: rounds[arm] or 1e9)
    slow, fast = rounds[_FEDSGD], rounds[best]
    ratio = f": {slow / fast:.1f} times fewer rounds and bytes" if slow and fast else ""
    said = {arm: figure_of(count, "{:.0f} rounds", "more rounds than it had") for arm, count in rounds.items()}
    alone = max(means[arm]["best_accuracy"] or 0 for arm in _ALONE)
    return (
        f"To reach {_TARGET:.0%}, FedSGD took {said[_FEDSGD]} and {best} took {said[best]}{ratio}. "
        f"SGD on the pooled text took {said[_POOLED]}. The best phone on its own reached {alone:.1%}."
    )


STUDY = Study(
    "50 phones with 2,000 characters of chat each, 5 a round", _arms, _COLUMNS, _measure, _draw, _conclude, _TARGET
)
