"""Dates and times as seconds. A time without a zone counts as UTC."""

import re
import warnings
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache

DAY = 86_400
ORDERS = ("dmy", "mdy", "ymd")
_EPOCH = date(1970, 1, 1).toordinal()
_A_LEAP_YEAR = 2000
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d{1,2})?")
_NUMERIC_DATE = re.compile(r"(\d{1,4})[./-] ?(\d{1,2})[./-] ?(\d{1,4})(?!\d)\.?[\s,T]*(.*)", re.DOTALL)
_CLOCK = re.compile(r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))?\s*(?:([ap])\.?\s?m\.?)?", re.IGNORECASE)
_HAS_A_DATE = re.compile(r"[^\W\d_]{3}.*\d\d|\d.*[^\W\d_]{3}")


@lru_cache(maxsize=4096)
def midnight(numbers: tuple[str, str, str], order: str) -> float | None:
    """Return the start of a date, or None if the three numbers are no date in that order."""
    year, month, day = (int(numbers[order.index(part)]) for part in "ymd")
    if not (1 <= month <= 12 and 1 <= day <= 31 and len(numbers[order.index("y")]) in (2, 4)):
        return None
    if 1300 < year < 1600:  # a Persian or Islamic year, whose months have other lengths: only the order is right
        return ((year - 1349) * 372 + month * 31 + day) * DAY
    year += 2000 if year < 100 else -543 if year > 2400 else 0  # Thai years count from 543 BC
    if day > monthrange(_A_LEAP_YEAR, month)[1]:  # cut to two digits, a Thai leap year doesn't look like one
        return None
    return (date(year, month, 1).toordinal() + day - 1 - _EPOCH) * DAY


def number(text: str) -> float | None:
    """Parse a number, with a point or a comma for its fraction."""
    return float(text.replace(",", ".")) if len(text) < 40 and _NUMBER.fullmatch(text) else None


def instant(value: object) -> float | None:
    """Parse a date that can be read in only one way, or Unix time in seconds or any thousandth part of them."""
    text = value.strip() if isinstance(value, str) else ""
    if (seconds := number(text)) is not None:
        while abs(seconds) > 1e11:
            seconds /= 1000
        return seconds
    with suppress(ValueError, OverflowError):
        return _seconds(datetime.fromisoformat(text))
    return _spelled_out(text) if _HAS_A_DATE.search(text[:80]) and not _NUMERIC_DATE.match(text) else None


def readings(values: Sequence[str]) -> dict[str, list[float | None]]:
    """Parse times under each order of day, month and year that makes dates of the most of them."""
    plain = [instant(value) for value in values]
    numeric = {
        at: match
        for at, time in enumerate(plain)
        if time is None and (match := _NUMERIC_DATE.fullmatch(values[at].strip()))
    }
    if not numeric:
        return {"": plain}
    found = {order: plain.copy() for order in ORDERS}
    for at, match in numeric.items():
        clock = _time_of_day(match[4])
        for order, times in found.items():
            day = midnight((match[1], match[2], match[3]), order)
            times[at] = None if day is None or clock is None else day + clock
    fewest = min(times.count(None) for times in found.values())
    fitting = {order: times for order, times in found.items() if times.count(None) == fewest}
    if len(fitting) > 1:
        fitting.pop("ymd", None)  # spreadsheets that put the year first write it in full
    return fitting


def _time_of_day(text: str) -> float | None:
    if not text:
        return 0.0
    if clock := _CLOCK.fullmatch(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
        return 3600 * hour + 60 * int(clock[2]) + float(clock[3] or 0)
    return _spelled_out(f"1970-01-01 {text}")


def _spelled_out(text: str) -> float | None:
    from dateutil import parser

    if len(text) < 80:
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            return _seconds(parser.parse(text, default=datetime(2000, 1, 1)))
    return None


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
