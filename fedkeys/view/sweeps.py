"""A sweep's result on the screen."""

from rich import box
from rich.console import Console
from rich.table import Table

from fedkeys.recording.paths import SWEEP
from fedkeys.sweeps.grid import Variation, label
from fedkeys.sweeps.sweep import Row, SweepResult
from fedkeys.view.formats import command, mean_and_deviation, printable


def show_sweep(variations: list[Variation], result: SweepResult) -> None:
    """Show each combination's means over its seeds, and say where the rest is."""
    groups: dict[str, list[Row]] = {}
    for variation, row in zip(variations, result.rows, strict=True):
        name = label({name: value for name, value in variation.items() if name != "seed"})
        groups.setdefault(printable(name) or "all", []).append(row)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("settings", overflow="fold")
    for heading in ("seeds", "accuracy (%)", "bits a character"):
        table.add_column(heading, justify="right", no_wrap=True)
    for name, rows in groups.items():
        scored = [row for row in rows if not row["error"] and row["accuracy"] is not None]
        lost = sorted({row["stopped"] for row in rows if row["error"]})
        table.add_row(
            name + (f" ({', '.join(lost)})" if lost else ""),
            f"{len(scored)} of {len(rows)}" if lost else str(len(rows)),
            mean_and_deviation([100 * row["accuracy"] for row in scored], 1),
            mean_and_deviation([row["bits_per_char"] for row in scored], 3),
        )
    Console(highlight=False, markup=False, emoji=False).print(table)
    print(printable(f"Wrote {result.folder / SWEEP}. Draw it: {command('report', result.folder)}"))
