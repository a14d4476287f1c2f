"""Numbers and text as people read them."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from fedkeys.files import printable as printable


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{100 * share:.1f}%"


def mean_and_deviation(values: Sequence[float], decimals: int) -> str:
    """Give the mean and, of several values, their sample standard deviation."""
    if not values:
        return "n/a"
    return f"{fmean(values):,.{decimals}f}" + (f" ± {stdev(values):,.{decimals}f}" if len(values) > 1 else "")


def amount(count: float, unit: str = "") -> str:
    space = " " if unit else ""
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f}{space}{prefix}{unit}"
    return f"{count:.0f}{space}{unit}"


def counted(number: float, noun: str) -> str:
    return f"{number:.10g} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def time_of_day(seconds: float) -> str:
    day, minutes = divmod(int(seconds // 60), 24 * 60)
    return f"day {day + 1}, {minutes // 60:02}:{minutes % 60:02}"


def command(*arguments: object) -> str:
    """Spell a fedkeys command so that it works when pasted into the shell that started this one."""
    program, on_path = Path(sys.argv[0]).absolute(), shutil.which("fedkeys")
    if program.stem != "fedkeys":
        start = [sys.executable, "-m", "fedkeys"]
    elif on_path and Path(on_path).resolve().parent == program.resolve().parent:  # Windows drops the .exe
        start = ["fedkeys"]
    else:
        nearby = program.is_relative_to(Path.cwd()) and program.parent != Path.cwd()
        start = [os.path.relpath(program) if nearby else str(program)]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([*start, *map(str, arguments)])
