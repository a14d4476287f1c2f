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
    """Show a bar or, without a terminal, a line for each tenth."""
    if sys.stderr.isatty():
        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(label, total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    shown, began, done_already = 0, time.monotonic(), 0.0

    def show(share: float) -> None:
        nonlocal shown, done_already
        elapsed = time.monotonic() - began
        if elapsed < 0.5:  # an earlier attempt's work says nothing about the pace
            done_already = share
        elif int(10 * share) > shown and share > done_already:
            shown, left = int(10 * share), elapsed * (1 - share) / (share - done_already)
            print(f"{label}: {share:.0%}, {duration(left)} left", file=sys.stderr, flush=True)

    yield show
