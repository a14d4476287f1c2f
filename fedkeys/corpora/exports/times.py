"""Dates and times as seconds. A time without a zone counts as UTC."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

DAY = 86_400
_NUMBER = re.compile(r"[-+]?\d{1,20}(?:[.,]\d*)?(?:[eE][-+]?\d{1,2})?")
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[./-] ?(\d\d?)[./-] ?\d\d")
# dateutil would make a date of a lone time, too.
_HAS_A_DATE = re.compile(r"[^\W\d_]{3}.*\d\d|\d.*[^\W\d_]{3}|\d[./-] ?\d\d?[./-] ?\d")


def instant(value: object, *, day_first: bool = False) -> float | None:
    """Parse a date, or Unix time in seconds or any thousandth part of them."""
    text = value.strip()[:80] if isinstance(value, str) else ""
    if _NUMBER.fullmatch(text):
        seconds = float(text.replace(",", "."))
        while abs(seconds) > 1e11:
            seconds /= 1000
        return seconds
    with suppress(ValueError, OverflowError):
        return _seconds(datetime.fromisoformat(text))  # a hundred times quicker than dateutil
    if _HAS_A_DATE.search(text):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            day_first = day_first and bool(_DAY_AND_MONTH.match(text))
            return _seconds(parser.parse(text, default=datetime(2000, 1, 1), dayfirst=day_first))
    return None


def readings(values: Sequence[str]) -> list[list[float | None]]:
    """Parse times with the day first and with the month first, or in one way alone if they rule out the other."""
    dates = [found for found in map(_DAY_AND_MONTH.match, values) if found]
    day_first = any(int(date[1]) > 12 for date in dates)
    month_first = any(int(date[2]) > 12 for date in dates)
    orders = [True, False] if dates and day_first == month_first else [day_first]
    return [[instant(value, day_first=order) for value in values] for order in orders]


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
