"""The live view, drawn from one `Progress` message to fit the terminal."""

import math
from collections.abc import Mapping

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from fedkeys.broker.protocol.messages import Progress
from fedkeys.broker.protocol.progress import Standing, averaged_down
from fedkeys.view.formats import amount, duration, percent, printable, time_of_day

# Shapes as well as colours. Where phones must share a cell, the later entry shows.
CELLS = {
    Standing.OFFLINE: ("·", "bright_black"),
    Standing.IDLE: ("o", "blue"),
    Standing.REPORTED: ("■", "green"),
    Standing.LATE: ("!", "magenta"),
    Standing.DROPPED: ("x", "red"),
    Standing.TRAINING: ("▲", "yellow"),
}
_PRECEDENCE = "".join(CELLS)
_BLOCKS = " ▁▂▃▄▅▆▇█"
_BORDER = "bright_black"
_BAR_CELLS = 13


def dashboard(progress: Progress, width: int, height: int) -> RenderableType:
    grid_rows = max(1, min(math.ceil(len(progress.fleet) / max(width - 4, 1)), height - 15))
    spare = height - grid_rows - 15
    chart_rows = 3 + max(0, min(spare - 2, 6))
    log_rows = max(1, 2 + spare - (chart_rows - 3))
    lower = Table.grid(expand=True)
    lower.add_column(width=width // 2)
    lower.add_column(width=width - width // 2)
    lower.add_row(_curves(progress, width // 2 - 4, chart_rows), _completions(progress, chart_rows + 2))
    return Group(
        _headline(progress),
        _round(progress),
        fleet_panel(progress.fleet, progress.counts, width, grid_rows),
        lower if progress.completions or progress.curves.accuracy else _line(),  # a count has neither
        _totals(progress),
        *(_line((record.describe(), "dim")) for record in progress.recent[-log_rows:]),
    )


def fleet_panel(standings: str, counts: Mapping[str, int], width: int, rows: int) -> Panel:
    columns = max(width - 4, 1)
    per_cell = max(1, math.ceil(len(standings) / (columns * rows)))
    grid = Text(no_wrap=True)
    for cell, start in enumerate(range(0, len(standings), per_cell)):
        if cell and cell % columns == 0:
            grid.append("\n")
        grid.append(*CELLS[Standing(max(standings[start : start + per_cell], key=_PRECEDENCE.index))])
    legend = [(f"{CELLS[each][0]} {each.name.lower()}", CELLS[each][1]) for each in Standing]
    total = sum(counts.values())
    title = f"{total} phones, {total - counts.get(Standing.OFFLINE, 0)} online"
    title += f", {per_cell} to a cell" if per_cell > 1 else ""
    subtitle = Text("  ").join(Text(*entry) for entry in legend)
    return Panel(grid, title=Text(title, "default"), title_align="left", subtitle=subtitle, border_style=_BORDER)


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _headline(progress: Progress) -> Text:
    # While a closed round is being scored, the model's version is already ahead of the newest record.
    shown = progress.recent[-1].round if progress.recent else 0
    number = progress.model.version + 1 if progress.open_round else shown
    facts = [printable(progress.algorithm), f"round {number} of {progress.rounds}".removesuffix(" of 0")]
    if progress.clock is not None:
        facts.append(f"{time_of_day(progress.clock)} simulated")
    if progress.seconds_left:
        facts.append(f"{duration(progress.seconds_left)} left")
    return _line(("fedkeys", "bold"), " · ", " · ".join(facts))


def _round(progress: Progress) -> Text:
    round = progress.open_round
    if round is None:
        nobody = sum(progress.counts.values()) == progress.counts.get(Standing.OFFLINE, 0)
        if nobody or not progress.recent:
            return _line(("waiting for phones to check in", "dim"))
        last = progress.recent[-1]
        return _line(*_reports(last.reported, last.wanted, last.invited), ("closed", "dim"))
    parts = _reports(round.reported, round.wanted, round.invited)
    if not round.deadline:
        return _line(*parts, "no deadline")
    clock = f" {round.elapsed:.0f}/{round.deadline:g} s"
    return _line(*parts, "deadline ", _bar(round.elapsed / round.deadline, "yellow"), clock)


def _reports(reported: int, wanted: int, invited: int) -> list[str | tuple[str, str]]:
    return ["reports ", _bar(reported / max(wanted, 1), "green"), f" {reported:>2}/{wanted} of {invited} invited   "]


def _bar(share: float, style: str) -> tuple[str, str]:
    return ("█" * round(min(share, 1) * _BAR_CELLS)).ljust(_BAR_CELLS, "░"), style


def _curves(progress: Progress, width: int, rows: int) -> Panel:
    accuracy = averaged_down(progress.curves.accuracy, width - 4)
    reported = averaged_down(progress.curves.reported, width - 4)
    low, high = min(accuracy, default=0), max(accuracy, default=1)
    labels = [f"{high:.0%}", *[""] * (rows - 2), f"{low:.0%}"]
    chart = zip(labels, _chart(accuracy, low, high, rows), strict=True)
    lines = [_line((f"{label:<4}", "dim"), (row, "cyan")) for label, row in chart]
    lines.append(_line(f"share that reported {percent(reported[-1] if reported else None)}"))
    lines.append(_line("    ", (_chart(reported, 0, 1, 1)[0], "green")))
    title = Text(f"cohort accuracy {percent(accuracy[-1] if accuracy else None)}", "default")
    if not accuracy and any(record.epsilon is not None for record in progress.recent):
        title, lines[:rows] = Text("cohort accuracy", "default"), [_line()] * rows
        lines[0] = _line(("a private run publishes no scores", "dim"))
    return Panel(Group(*lines), title=title, title_align="left", border_style=_BORDER)


def _chart(values: list[float], low: float, high: float, rows: int) -> list[str]:
    eighths = [1 + round((value - low) / (high - low or 1) * (8 * rows - 1)) for value in values]
    return ["".join(_BLOCKS[max(0, min(each - 8 * row, 8))] for each in eighths) for row in reversed(range(rows))]


def _completions(progress: Progress, rows: int) -> Panel:
    lines = []
    for prompt, words in progress.completions.items():
        best, others = printable(" ".join(words[:1])), printable(" ".join(words[1:]))
        lines.append(_line(printable(prompt), "▏", (best, "bold green"), " ", (others, "dim")))
    title = Text("completions", "default")
    return Panel(Group(*lines[:rows]), title=title, title_align="left", border_style=_BORDER, height=rows + 2)


def _totals(progress: Progress) -> Text:
    if not progress.recent:
        return _line()
    last = progress.recent[-1]
    facts = [f"↓ {amount(last.bytes_down, 'B')}  ↑ {amount(last.bytes_up, 'B')}"]
    if last.chars_trained:
        facts.append(f"{amount(last.chars_trained)} chars trained")
    if last.epsilon is not None:
        facts.insert(0, f"ε {last.epsilon:.3g} spent")
    if progress.accuracy is not None:
        facts.append(f"accuracy on everyone {percent(progress.accuracy)}")
    return _line(" · ".join(facts))
