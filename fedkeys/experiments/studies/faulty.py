"""Each way of combining reports, in a sound fleet and in one where some phones send faulty reports."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, figure_of

_FLEETS = {"sound": 0.0, "faulty": 0.2}
# A cohort often has more than its share of faulty phones, so the trim allows for more.
_AGGREGATORS: dict[str, dict[str, object]] = {
    "mean": {},
    "clipped mean": {"defence": "clip"},
    "median": {"aggregator": "median"},
    "trimmed mean": {"aggregator": "trimmed-mean", "trim": 0.3},
    "Krum": {"aggregator": "krum", "trim": 0.3},
}


def _arms(size: Size) -> list[Arm]:
    usual = {"cohort": 10, "max_examples": 30, "rounds": 2 * size.of(8), "eval_every": 2}
    return [
        Arm(f"{fleet}: {name}", lambda trial: Parts(people(50, trial)), usual | settings | {"faulty_rate": rate})
        for fleet, rate in _FLEETS.items()
        for name, settings in _AGGREGATORS.items()
    ]


_COLUMNS = ("late_accuracy", "late_bits")


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    return {"late_accuracy": run.late("accuracy"), "late_bits": run.late("bits_per_char")}


def _draw(figure: Figure, results: Results, _: Table) -> None:
    titles = ("No phone is faulty", "Each phone is faulty with a chance of one in five")
    made = plots.panels(figure, *((title, "rounds", "held-out accuracy (%)") for title in titles))
    for axes, fleet in zip(made, _FLEETS, strict=True):
        runs = {name: results[f"{fleet}: {name}"] for name in _AGGREGATORS}
        plots.curves(axes, runs, plots.accuracy_by("round"), legend=axes is made[0])
    made[0].sharey(made[1])


def _conclude(means: Mapping[str, Measures]) -> str:
    def accuracies(fleet: str) -> str:
        late = {name: means[f"{fleet}: {name}"]["late_accuracy"] for name in _AGGREGATORS}
        return ", ".join(f"{name} {figure_of(value, '{:.1%}', 'diverged')}" for name, value in late.items())

    return (
        f"Over the last quarter, the accuracies in a sound fleet were: {accuracies('sound')}. "
        f"With faulty phones they were: {accuracies('faulty')}."
    )


STUDY = Study(
    "50 phones with 2,000 characters of chat each, 10 a round, three steps each",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
    meant_to_diverge=("faulty: mean",),
)
