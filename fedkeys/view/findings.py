"""An experiment's result on the screen."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from fedkeys.experiments.measures import mean
from fedkeys.experiments.run import Finding
from fedkeys.view.formats import amount, printable

_GAP, _HEADING_WIDTH = 2, 9
_Column = tuple[str, dict[str, str]]
"""Its heading, and its cell for each arm."""


def show_finding(question: str, finding: Finding) -> None:
    console = Console(highlight=False, markup=False)
    console.print(question, style="bold")
    keys = next(iter(finding.table.values()))[0]
    columns = [_column(key, finding) for key in keys]
    for group in _side_by_side(columns, console.width - max(map(len, finding.table))):
        console.print()
        console.print(_table(group))
    console.print()
    for note in finding.notes:
        console.print(note, soft_wrap=not console.is_terminal)
    print(printable(f"Wrote {' and '.join(map(str, finding.files))}."))


def _column(key: str, finding: Finding) -> _Column:
    cells = {arm: _cell([row[key] for row in rows]) for arm, rows in finding.table.items()}
    width = max(_HEADING_WIDTH, *map(len, cells.values()))
    return textwrap.fill(key.replace("_", " "), width, break_long_words=False), cells


def _side_by_side(columns: list[_Column], room: int) -> list[list[_Column]]:
    """As many to a table as fit, so that no figure is folded or cut."""
    groups: list[list[_Column]] = []
    left = 0
    for heading, cells in columns:
        width = _GAP + max(map(len, [*heading.splitlines(), *cells.values()]))
        if width > left:
            groups.append([])
            left = room
        groups[-1].append((heading, cells))
        left -= width
    return groups


def _table(columns: list[_Column]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0))
    table.add_column("arm", overflow="fold")
    for heading, _ in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for arm in columns[0][1]:
        row = [cells[arm] for _, cells in columns]
        if set(row) != {"-"}:
            table.add_row(arm, *row)
    return table


def _cell(values: Sequence[float | None]) -> str:
    known, middle = [value for value in values if value is not None], mean(values)
    if middle is None:
        return f"{len(known)} of {len(values)} seeds" if known else "-"
    spread = (max(known) - min(known)) / 2
    return _number(middle) + (f" ±{_number(spread, 2)}" if spread else "")


def _number(value: float, digits: int = 3) -> str:
    return amount(value) if value >= 10**digits else f"{float(f'{value:.{digits}g}'):g}"
