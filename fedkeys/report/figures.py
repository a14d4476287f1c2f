"""A report's plots of its groups: each is the mean of the seeds, in a band of one standard deviation."""

import textwrap
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.experiments.plots import Points, aligned, panels, style
from fedkeys.recording.fairness import LEAST_SYMBOLS
from fedkeys.report.groups import Group
from fedkeys.report.runs import StoredRun
from fedkeys.view.formats import printable

Figures = dict[str, Figure]
"""By description. One that would be empty is left out."""
Value = Callable[[RoundRecord], float | None]

# Inches: about the text width of a one-column paper, and the room that a row of the legend takes.
WIDTH, _HEIGHT, _LEGEND_ROW = 5.2, 3.3, 0.2
_LEGEND_CHARS = 70
_FEW_SCORES = 3
_PROGRESS: dict[str, Value] = {
    "rounds": lambda record: record.round,
    "simulated hours": lambda record: record.simulated_seconds / 3600,
    "megabytes up and down": lambda record: (record.bytes_up + record.bytes_down) / 1e6,
}


def learning_curves(groups: list[Group]) -> Figures:
    """Plot accuracy against each kind of progress, and the other scores and measures against rounds."""
    wanted: list[tuple[str, Value, str]] = [("held-out accuracy (%)", _accuracy, across) for across in _PROGRESS]
    wanted.append(("held-out loss (bits a character)", lambda record: record.bits_per_char, "rounds"))
    records = [record for group in groups for run in group.sound for record in run.records]
    if any(record.personal_accuracy is not None for record in records):
        wanted.append(("accuracy of a phone's own model (%)", _own_accuracy, "rounds"))
    wanted += [(name, _measure(name), "rounds") for name in dict.fromkeys(n for r in records for n in r.measures)]
    made = {}
    for up, value, across in wanted:
        figure, axes = new_plot(across, up)
        for index, group in enumerate(groups):
            seeds = [_points(run, _PROGRESS[across], value) for run in group.sound]
            scores = _draw_mean(axes, index, group, seeds)
            if value is _accuracy and scores < _FEW_SCORES:
                cohorts = [_points(run, _PROGRESS[across], _cohort_accuracy) for run in group.sound]
                _draw_thin(axes, index, None if scores else group, cohorts)
        if axes.lines:
            made[f"{up.capitalize() if '(' in up else up} against {across}"] = _with_legend(figure, axes)
    return made


def spread(groups: list[Group]) -> Figures:
    """Plot how accuracy and taking part are spread over the phones of all a group's runs."""
    measures: dict[str, Callable[[StoredRun], list[float]]] = {
        "accuracy on its own text (%)": lambda run: [
            100 * each.accuracy
            for each in run.phones
            if each.accuracy is not None and each.held_out_symbols >= LEAST_SYMBOLS
        ],
        "reports averaged": lambda run: [each.reported for each in run.phones],
    }
    made, shares = {}, np.linspace(0, 100, 201)
    for label, of_phones in measures.items():
        figure, axes = new_plot(f"a phone's {label}", "phones at or below (%)")
        for index, group in enumerate(groups):
            if values := [value for run in group.sound for value in of_phones(run)]:
                ranked = np.percentile(values, shares, method="inverted_cdf")
                axes.plot(ranked, shares, label=_label(group), **style(index, len(shares)))
        if axes.lines:
            made[f"How a phone's {label} is spread"] = _with_legend(figure, axes)
    return made


def new_plot(across: str, up: str, height: float = _HEIGHT) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    [axes] = panels(figure, ("", across, printable(up)))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return figure, axes


def legend_below(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> Figure:
    """Add a legend with as many columns as fit, and make the figure taller by its rows."""
    labels = [textwrap.fill(label.strip(), _LEGEND_CHARS - 8) for label in labels]
    columns = max(1, min(len(labels), _LEGEND_CHARS // (8 + max(map(len, labels)))))
    rows = -(-sum(1 + label.count("\n") for label in labels) // columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW * rows)
    look = {"frameon": False, "handlelength": 2.8, "columnspacing": 1.2, "fontsize": 9}
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, **look)
    return figure


def _accuracy(record: RoundRecord) -> float | None:
    return None if record.accuracy is None else 100 * record.accuracy


def _own_accuracy(record: RoundRecord) -> float | None:
    """Where phones have no models of their own, they type on the shared one."""
    return _accuracy(record) if record.personal_accuracy is None else 100 * record.personal_accuracy


def _cohort_accuracy(record: RoundRecord) -> float | None:
    return None if record.cohort_accuracy is None else 100 * record.cohort_accuracy


def _measure(name: str) -> Value:
    return lambda record: record.measures.get(name)


def _points(run: StoredRun, across: Value, up: Value) -> Points:
    """A coordinator on its own has no simulated time, so its progress in that is always 0."""
    known = [(x, y) for record in run.records if (x := across(record)) and (y := up(record)) is not None]
    return [x for x, _ in known], [y for _, y in known]


def _draw_mean(axes: Axes, index: int, group: Group, seeds: list[Points]) -> int:
    """Draw the seeds' mean as far as all of them go, and tell how many points it has."""
    if not (seeds := [points for points in seeds if points[0]]):
        return 0
    across, values = aligned(seeds)
    means, look = values.mean(axis=0), style(index, len(across))
    axes.plot(across, means, label=_label(group), **look)
    if len(seeds) > 1:
        deviations = values.std(axis=0, ddof=1)
        axes.fill_between(across, means - deviations, means + deviations, color=look["color"], alpha=0.18, lw=0)
        if len(across) == 1:  # a band would have no width
            axes.errorbar(across, means, deviations, color=look["color"], capsize=3)
    return len(across)


def _draw_thin(axes: Axes, index: int, named: Group | None, seeds: list[Points]) -> None:
    if seeds := [points for points in seeds if points[0]]:
        across, values = aligned(seeds)
        look = style(index, 0)
        look.update(marker="", linewidth=0.8, alpha=0.6)
        axes.plot(across, values.mean(axis=0), label=named and _label(named), **look)


def _label(group: Group) -> str:
    return " " + printable(group.legend)  # matplotlib hides a label that starts with an underscore


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    return legend_below(figure, *axes.get_legend_handles_labels())
