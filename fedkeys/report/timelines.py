"""A report's plots of one run's phones: who was there in each round, and one round as it went."""

import textwrap
from collections import defaultdict

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.round import COHORT_FULL, MISSED_DEADLINE
from fedkeys.report.figures import legend_below, new_plot
from fedkeys.report.runs import AssignmentRow, StoredRun
from fedkeys.view.formats import printable

_PHONES_SHOWN, _ROUNDS_SHOWN, _BARS_SHOWN = 200, 300, 40
# From light to dark, so that they read without colour.
_SHADES = {"offline": "#ffffff", "online": "#cfe0ee", "invited, not heard": "#e8853d", "heard": "#10233a"}
_SHADE_OF = {Standing.OFFLINE: 0, Standing.IDLE: 1, Standing.REPORTED: 3}
_STAGES = {"getting the model": "#dddddd", "training": "#7fb2d9", "uploading": "#10233a", "at work": "#cfe0ee"}
_ENDINGS = {
    "reported": ("o", "#009e73"),
    COHORT_FULL: ("s", "#e69f00"),
    MISSED_DEADLINE: (">", "#d55e00"),
    "dropped": ("X", "#000000"),
    "late": ("<", "#cc79a7"),
    "rejected": ("D", "#cc79a7"),
}


def presence(run: StoredRun, title: str) -> Figure | None:
    """Draw a cell for each phone and round, shaded by its standing at the round's close."""
    if not any(record.fleet for record in run.records):
        return None
    step = -(-len(run.records) // _ROUNDS_SHOWN)
    records = run.records[::step]
    cells = np.zeros((min(_PHONES_SHOWN, max(1, *(len(record.fleet) for record in records))), len(records)), np.uint8)
    for column, record in enumerate(records):
        shown = record.fleet[: len(cells)]
        cells[: len(shown), column] = [_SHADE_OF.get(Standing(letter), 2) for letter in shown]
    figure, axes = new_plot("rounds" if step == 1 else f"rounds (one in {step})", "phones, as first heard of")
    extent = (records[0].round - 0.5, records[-1].round + step - 0.5, len(cells) + 0.5, 0.5)
    shades = ListedColormap(list(_SHADES.values()))
    axes.imshow(cells, shades, vmin=0, vmax=3, aspect="auto", interpolation="none", extent=extent)
    axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    _title(figure, title)
    axes.grid(False)
    return legend_below(figure, [Patch(facecolor=shade, edgecolor="grey") for shade in _SHADES.values()], [*_SHADES])


def one_round(run: StoredRun, number: int | None, title: str) -> Figure | None:
    """Draw a bar for each phone of a round. By default, it is the first with the most kinds of outcome."""
    rounds = defaultdict(list)
    for row in run.assignments():
        if row.invited_at is not None:
            rounds[row.round].append(row)
    number = number or max(rounds, key=lambda each: len({row.reason for row in rounds[each]}), default=0)
    if number not in rounds:
        return None
    everyone = sorted(rounds[number], key=lambda row: (row.ended_at, row.reported_at or row.ended_at, row.phone))
    rows = everyone[:: -(-len(everyone) // _BARS_SHOWN)]
    start = min(row.invited_at or 0 for row in everyone)
    simulated = any(record.simulated_seconds for record in run.records)
    seconds = "simulated seconds" if simulated else "seconds"
    figure, axes = new_plot(f"{seconds} from the first invitation", "", max(2.2, 1.1 + 0.17 * len(rows)))
    shown: dict[str, Artist] = {}
    for place, row in enumerate(rows):
        shown |= _draw_bar(axes, place, row, start, simulated)
    axes.set_yticks(range(len(rows)), [printable(row.phone)[-20:] for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(False, axis="y")
    sample = f", {len(rows)} of its {len(everyone)} phones" if len(rows) < len(everyone) else ""
    _title(figure, f"{title}: round {number}{sample}")
    labels = sorted(shown, key=lambda label: [*_STAGES, label].index(label))
    return legend_below(figure, [shown[label] for label in labels], labels)


def _title(figure: Figure, text: str) -> None:
    figure.suptitle(textwrap.fill(printable(text), 58), fontsize=10, fontweight="bold")


def _draw_bar(axes: Axes, place: int, row: AssignmentRow, start: float, simulated: bool) -> dict[str, Artist]:
    """Draw one phone's stages and its ending, and give what was drawn by its label."""
    # A coordinator on its own can't know where the download ends and the training begins.
    first = "getting the model" if simulated else "at work"
    starts = {first: row.invited_at, "training": row.had_model_at, "uploading": row.reported_at}
    stages = [(name, min(time, row.ended_at)) for name, time in starts.items() if time is not None]
    drawn: dict[str, Artist] = {}
    for (name, began), (_, ended) in zip(stages, [*stages[1:], ("", row.ended_at)], strict=True):
        [drawn[name]] = axes.barh(place, ended - began, 0.62, began - start, color=_STAGES[name])
    marker, colour = _ENDINGS.get(row.reason) or _ENDINGS[row.outcome]
    label = printable(f"{row.outcome}: {row.reason}" if row.reason else row.outcome)
    [drawn[label]] = axes.plot(row.ended_at - start, place, marker, color=colour, markersize=6.5, mec="white", mew=0.6)
    return drawn
