"""A report's plots, each a figure of its own so that the page can stack them. Runs appear in them by number."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedkeys.broker.protocol.progress import RoundRecord, Standing
from fedkeys.experiments.plots import panels, style
from fedkeys.recording.fairness import LEAST_SYMBOLS
from fedkeys.report.runs import StoredRun

Figures = dict[str, Figure]
"""By description. One that would be empty is left out."""

_NARROW, _WIDE = (3.7, 3.5), (5.2, 3.8)
_PHONES_SHOWN, _ROUNDS_SHOWN = 200, 300
_PROGRESS: dict[str, Callable[[RoundRecord], float]] = {
    "rounds": lambda record: record.round,
    "simulated hours": lambda record: record.simulated_seconds / 3600,
    "megabytes up and down": lambda record: (record.bytes_up + record.bytes_down) / 1e6,
}
# From light to dark, so that it reads without colour.
_SHADES = {"offline": "#ffffff", "online": "#cfe0ee", "invited, not heard": "#e8853d", "heard": "#10233a"}
_SHADE_OF = {Standing.OFFLINE: 0, Standing.IDLE: 1, Standing.REPORTED: 3}


def learning_curves(runs: list[StoredRun]) -> Figures:
    made = {}
    for label, progress in _PROGRESS.items():
        figure, axes = _plot(_NARROW, label, "accuracy (%)")
        for index, run in enumerate(runs):
            across = np.array([progress(record) for record in run.records])
            if not across.any():  # a coordinator on its own has no simulated time
                continue
            everyone, cohort = 100 * np.array([(each.accuracy, each.cohort_accuracy) for each in run.records], float).T
            scored = ~np.isnan(everyone)
            look = style(index, int(scored.sum()))
            axes.plot(across, cohort, color=look["color"], linestyle=look["linestyle"], linewidth=0.8, alpha=0.55)
            axes.plot(across[scored], everyone[scored], label=f"run {index + 1}", **look)
        if axes.lines:
            made[f"Accuracy against {label}"] = _with_legend(figure)
    return made


def spread(runs: list[StoredRun]) -> Figures:
    accuracies = [
        [
            100 * each.accuracy
            for each in run.phones
            if each.accuracy is not None and each.held_out_symbols >= LEAST_SYMBOLS
        ]
        for run in runs
    ]
    reports: list[list[float]] = [[each.reported for each in run.phones] for run in runs]
    made = {}
    for label, by_run in {"accuracy on its own text (%)": accuracies, "reports averaged": reports}.items():
        figure, axes = _plot(_NARROW, f"a phone's {label}", "phones at or below (%)")
        shares = np.linspace(0, 100, 201)
        for index, values in enumerate(by_run):
            if values:
                ranked = np.percentile(values, shares, method="inverted_cdf")
                axes.plot(ranked, shares, label=f"run {index + 1}", **style(index, len(shares)))
        if axes.lines:
            made[f"How a phone's {label} is spread"] = _with_legend(figure)
    return made


def timelines(runs: list[StoredRun]) -> Figures:
    return {
        f"Run {number}'s phones, round by round": _timeline(run, f"Run {number}")
        for number, run in enumerate(runs, 1)
        if any(record.fleet for record in run.records)
    }


def _timeline(run: StoredRun, title: str) -> Figure:
    step = -(-len(run.records) // _ROUNDS_SHOWN)
    records = run.records[::step]
    cells = np.zeros((min(_PHONES_SHOWN, max(1, *(len(record.fleet) for record in records))), len(records)), np.uint8)
    for column, record in enumerate(records):
        shown = record.fleet[: len(cells)]
        cells[: len(shown), column] = [_SHADE_OF.get(Standing(letter), 2) for letter in shown]
    figure, axes = _plot(_WIDE, "rounds" if step == 1 else f"rounds (one in {step})", "phones, as first heard of")
    extent = (records[0].round - 0.5, records[-1].round + step - 0.5, len(cells) + 0.5, 0.5)
    shades = ListedColormap(list(_SHADES.values()))
    axes.imshow(cells, shades, vmin=0, vmax=3, aspect="auto", interpolation="none", extent=extent)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    axes.set_title(title, fontweight="bold", loc="left")
    axes.grid(False)
    handles = [Patch(facecolor=shade, edgecolor="grey", label=label) for label, shade in _SHADES.items()]
    figure.legend(handles=handles, ncols=4, loc="outside lower center", frameon=False, columnspacing=1, handlelength=1)
    return figure


def _plot(inches: tuple[float, float], across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(inches, layout="constrained")
    [axes] = panels(figure, ("", across, up))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    figure.legend(loc="outside upper center", ncols=3, frameon=False, handlelength=2.8, columnspacing=1, fontsize=9)
    return figure
