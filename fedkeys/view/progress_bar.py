"""Progress and time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from fedkeys.view.formats import duration


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Show a bar in a terminal or a notebook, and anywhere else a line for each tenth."""
    if sys.stderr.isatty():
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    shown, began, done_already = 0, time.monotonic(), 0.0
    notebook = "ipykernel" in sys.modules  # its output is no terminal, but a line can be drawn over
    steps = 100 if notebook else 10

    def show(share: float) -> None:
        nonlocal shown, done_already
        elapsed = time.monotonic() - began
        if elapsed < 0.5:  # an earlier attempt's work says nothing about the pace
            done_already = share
        elif int(steps * share) > shown and share > done_already:
            shown, left = int(steps * share), elapsed * (1 - share) / (share - done_already)
            line = f"{share:.0%}, {duration(left)} left"
            drawn = f"{label} {'█' * round(30 * share):░<30} {line:<24}\r" if notebook else f"{label}: {line}\n"
            print(drawn, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if notebook and shown:
            print(file=sys.stderr)
