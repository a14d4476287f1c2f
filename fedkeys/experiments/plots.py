"""Plots that read without colour: each line has a dash and a marker of its own, and each bar a hatch."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fedkeys.errors import Diverged
from fedkeys.experiments.measures import Measure, Results, Run, measured
from fedkeys.experiments.study import Panel

Points = tuple[Sequence[float], Sequence[float | None]]

ACCURACY, LOSS = "held-out accuracy (%)", "held-out loss (bits a character)"
# For the fields of a round's record: an axis's label, and what the values are multiplied by.
_AXES = {
    "round": ("rounds", 1),
    "bytes_up": ("megabytes uploaded", 1e-6),
    "simulated_seconds": ("simulated minutes", 1 / 60),
    "accuracy": (ACCURACY, 100),
    "bits_per_char": (LOSS, 1),
    "train_loss": ("training loss (nats)", 1),
}
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#777777")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dvx*"
_BARS = (("#c9dcec", ""), ("#ffffff", "///"))


def figure_of(question: str, caption: str, wanted: Sequence[Panel], results: Results) -> Figure:
    """Draw the panels side by side, or in two rows if they are many."""
    rows = 1 if len(wanted) < 4 else 2
    figure = Figure((11, 1.2 + 3.4 * rows), layout="constrained")
    figure.suptitle(question, fontweight="bold", fontsize=13)
    figure.supxlabel(caption, fontsize=9, color="#444444", parse_math=False)
    made = panels(figure, *((panel.title, panel.across, panel.up) for panel in wanted), rows=rows)
    scales: dict[str, Axes] = {}
    explained: list[str] = []
    for axes, panel in zip(made, wanted, strict=True):
        axes.sharey(scales.setdefault(panel.up, axes))
        panel.draw(axes, results)
        labels = axes.get_legend_handles_labels()[1]
        if len(labels) > 1 and labels != explained[: len(labels)]:
            axes.legend(fontsize=8.5, handlelength=3.2)
            explained = labels
    return figure


def panels(figure: Figure, *labels: tuple[str, str, str], rows: int = 1) -> list[Axes]:
    """Add plots side by side, from a title, an x label and a y label for each."""
    made = [figure.add_subplot(rows, len(labels) // rows, index + 1) for index in range(len(labels))]
    for axes, (title, across, up) in zip(made, labels, strict=True):
        axes.set_title(title, fontsize=10)
        axes.set(xlabel=across, ylabel=up, axisbelow=True)
        axes.grid(color="#e4e4e4")
        axes.spines[["top", "right"]].set_visible(False)
    return made


def style(index: int, points: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4.5,
        "markevery": max(1, points // 10),
        "linewidth": 1.4,
    }


def aligned(seeds: Sequence[Points]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Read each seed's curve at the points of the shortest one. Give those points, and a row of values a seed."""
    across = np.array(min((x for x, _ in seeds), key=lambda x: x[-1] if len(x) else 0), float)
    return across, np.array([np.interp(across, x, np.array(y, float)) if len(across) else [] for x, y in seeds])


def draw_lines(axes: Axes, series: Mapping[str, Sequence[Points]]) -> None:
    """Draw each series as the mean of its seeds in a band of their range, as far as all of them go."""
    for index, (label, seeds) in enumerate(series.items()):
        across, values = aligned(seeds)
        look = style(index, len(across))
        axes.plot(across, values.mean(axis=0), label=label, **look)
        axes.fill_between(across, values.min(axis=0), values.max(axis=0), color=look["color"], alpha=0.15, lw=0)


def _arms(results: Results, only: str) -> Results:
    """Pick the arms whose names start as a regular expression says."""
    return {arm: runs for arm, runs in results.items() if re.match(only, arm)}


def curves(
    title: str,
    up: str = "accuracy",
    across: str = "round",
    only: str = "",
    *,
    target: float | None = None,
    scale: str = "linear",
) -> Panel:
    """Plot one field of the scored rounds against another, with a line for each arm."""
    (x_label, x_unit), (y_label, y_unit) = _AXES[across], _AXES[up]

    def points(run: Run) -> Points:
        known = [record for record in run.scored if getattr(record, up) is not None]
        return [x_unit * getattr(each, across) for each in known], [y_unit * getattr(each, up) for each in known]

    def draw(axes: Axes, results: Results) -> None:
        axes.set_xscale(scale)
        draw_lines(axes, {arm: list(map(points, runs)) for arm, runs in _arms(results, only).items()})
        if target:
            level = y_unit * target
            axes.axhline(level, color="#888888", linewidth=0.8)
            axes.annotate("target", (0.01, level), xycoords=("axes fraction", "data"), va="bottom", fontsize=8.5)

    return Panel(title, x_label, y_label, draw)


def lines(title: str, across: str, up: str, points: Callable[[Run], Points], only: str = "") -> Panel:
    """Plot any points of a run, with a line for each arm."""

    def of_sound(run: Run) -> Points:
        with suppress(Diverged):
            return points(run.twin(run.arm))
        return [], []

    def draw(axes: Axes, results: Results) -> None:
        draw_lines(axes, {arm: list(map(of_sound, runs)) for arm, runs in _arms(results, only).items()})

    return Panel(title, across, up, draw)


def bars(title: str, up: str, measures: Mapping[str, Measure], only: str = "") -> Panel:
    """Draw a bar for each measure and arm: the mean of the seeds, with whiskers for their range."""
    width = 0.8 / len(measures)

    def draw(axes: Axes, results: Results) -> None:
        arms = _arms(results, only)
        for index, (name, measure) in enumerate(measures.items()):
            values = np.array([[measured(measure, run) for run in runs] for runs in arms.values()], float)
            means, places = values.mean(axis=1), np.arange(len(arms)) + (index + 0.5) * width - 0.4
            whiskers = np.abs([values.min(axis=1) - means, values.max(axis=1) - means])
            (shade, hatch), label = _BARS[index], name.replace("_", " ")
            axes.bar(places, means, width, yerr=whiskers, label=label, color=shade, edgecolor="black", hatch=hatch)
        axes.set_xticks(range(len(arms)), [arm.replace(" ", "\n", 1) for arm in arms], fontsize=8.5)
        axes.margins(y=0.3)

    return Panel(title, "", up, draw)


def trend(title: str, across: str, up: str, measure: Measure, series: Mapping[str, Mapping[Any, str]]) -> Panel:
    """Plot a measure against a setting. Each series names the arm that has each value of that setting."""

    def draw(axes: Axes, results: Results) -> None:
        seeds: dict[str, list[Points]] = {}
        for label, arms in series.items():
            by_seed = zip(*(results[arm] for arm in arms.values()), strict=True)
            seeds[label] = [(list(arms), [measured(measure, run) for run in runs]) for runs in by_seed]
            axes.set_xticks(list(arms))
        draw_lines(axes, seeds)

    return Panel(title, across, up, draw)
