"""Markdown tables of medians and their spread."""

from collections.abc import Iterable, Sequence
from statistics import median


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def spread(values: Iterable[float], form: str, unit: str = "") -> str:
    """The median, then the least and the most."""
    ordered = sorted(values)
    if not ordered:
        return "not measured"
    extremes = f" ({ordered[0]:{form}}–{ordered[-1]:{form}})" if len(ordered) > 1 else ""
    return f"{median(ordered):{form}}{unit}{extremes}"


def ratios(above: dict[str, float], below: dict[str, float]) -> list[float]:
    """Within each repeat, so that a drift in the machine's speed cancels."""
    return [above[repeat] / below[repeat] for repeat in above if repeat in below]
