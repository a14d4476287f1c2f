"""Plots that read without colour: each line has a dash and a marker of its own, and each bar a hatch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from fedkeys.experiments.study import Results, Run

Points = tuple[Sequence[float], Sequence[float | None]]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#777777")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "os^Dvx*"
_HATCHES = ("", "///", "...", "xxx")


def new_figure(question: str, setting: str) -> Figure:
    figure = Figure((11, 4.6), layout="constrained")
    figure.suptitle(question, fontweight="bold", fontsize=13)
    figure.supxlabel(setting, fontsize=9, color="#444444", parse_math=False)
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


def lines(axes: Axes, series: Mapping[str, Sequence[Points]], *, legend: bool = True) -> None:
    """Draw each series as the mean of its seeds in a band of their range, as far as all of them go."""
    for index, (label, seeds) in enumerate(series.items()):
        across, values = aligned(seeds)
        axes.plot(across, values.mean(axis=0), label=label, **style(index, len(across)))
        axes.fill_between(
            across, values.min(axis=0), values.max(axis=0), color=style(index, 0)["color"], alpha=0.15, lw=0
        )
    if legend:
        axes.legend(fontsize=8.5, handlelength=3.2)


def curves(axes: Axes, results: Results, points: Callable[[Run], Points], *, legend: bool = True) -> None:
    lines(axes, {arm: [points(run) for run in runs] for arm, runs in results.items()}, legend=legend)


def accuracy_by(field: str, unit: float = 1) -> Callable[[Run], Points]:
    return lambda run: (
        [getattr(record, field) / unit for record in run.scored],
        [100 * (record.accuracy or 0) for record in run.scored],
    )


def bits_by(field: str, unit: float = 1) -> Callable[[Run], Points]:
    return lambda run: (
        [getattr(record, field) / unit for record in run.scored],
        [record.bits_per_char for record in run.scored],
    )


def mark_target(axes: Axes, target: float) -> None:
    axes.axhline(100 * target, color="#888888", linewidth=0.8)
    axes.annotate("target", (0.01, 100 * target), xycoords=("axes fraction", "data"), va="bottom", fontsize=8.5)


def bars(axes: Axes, series: Mapping[str, Mapping[str, Sequence[float | None]]]) -> None:
    """Draw a bar for each series and arm: the mean of the seeds, with whiskers for their range."""
    width = 0.8 / len(series)
    for index, (label, arms) in enumerate(series.items()):
        values = np.array(list(arms.values()), float)
        means, places = values.mean(axis=1), np.arange(len(arms)) + (index + 0.5) * width - 0.4
        whiskers = np.abs([values.min(axis=1) - means, values.max(axis=1) - means])
        shade = ("#c9dcec", "#ffffff", "#f3d9c4", "#dddddd")[index]
        axes.bar(
            places, means, width, yerr=whiskers, label=label, color=shade, edgecolor="black", hatch=_HATCHES[index]
        )
        axes.set_xticks(range(len(arms)), [name.replace(" ", "\n", 1) for name in arms], fontsize=8.5)
    if len(series) > 1:
        axes.margins(y=0.22)
        axes.legend(fontsize=8.5, ncols=2, loc="upper center")
