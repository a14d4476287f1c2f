"""The date and time that open each entry of a WhatsApp export, in whatever way the phone's locale writes them."""

import re
from calendar import monthrange, timegm
from collections import Counter
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fedkeys.corpora.exports.times import DAY

MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
_GAP = rf"[\s{MARKS}]{{0,3}}"
_DATE = (
    rf"(?P<a>\d{{1,4}}){_GAP}(?P<separator>[./\-年년]){_GAP}(?P<b>\d\d?){_GAP}[./\-月월]{_GAP}(?P<c>\d{{1,4}})(?!\d)"
)
_CLOCK = r"(?P<hour>\d\d?)(?:[:.٫]|\s?h\s?)(?P<minute>\d\d)(?:(?:[:.٫]|\smin\s)(?P<second>\d\d))?"
_BEFORE, _AFTER = r"(?P<before>[^\d\[\]:;|]{0,24}?)", r"(?P<after>[^\d\[\]:;|\t]{0,20}?)"
_OPEN = rf"{_GAP}(?P<bracket>\[)?{_GAP}"
_CLOSE = rf"(?P<close>(?(bracket)\]:?|(?:\s[{MARKS}]?[-–—]|:)(?=[\s{MARKS}]|$)))"
_DATE_FIRST = re.compile(_OPEN + _DATE + _BEFORE + _CLOCK + _AFTER + _CLOSE)
_CLOCK_FIRST = re.compile(_OPEN + r"(?P<before>[^\W\d]{0,4}\s?)" + _CLOCK + _AFTER + _DATE + rf"\.?{_GAP}" + _CLOSE)
_FIELDS = ("a", "b", "c", "hour", "minute", "second", "before", "after", "separator", "bracket", "close")

_MORNING = (
    "am vorm vm fm ap dop de öö πμ дп ص صباحا قظ قبلازظهر לפנהצ 上午 凌晨 清晨 早上 半夜 午前 오전 sa pg pagi asubuhi "
    "पूर्वाह्न पूर्वाह्ण पू পূর্বাহ্ণ முற்பகல் ก่อนเที่ยง morgens vormittags delamañana delamadrugada damanhã damadrugada утра ночи"
)
_AFTERNOON = (
    "pm nachm nm em ip odp du ös μμ пп م مساء بظ بعدازظهر אחהצ 下午 中午 傍晚 晚上 午後 오후 ch ptg petang malam "
    "अपराह्न अपराह्ण अ অপরাহ্ণ பிற்பகல் หลังเที่ยง mittags nachmittags abends delatarde delanoche datarde danoite дня вечера"
)
_IS_AFTERNOON = dict.fromkeys(_MORNING.split(), False) | dict.fromkeys(_AFTERNOON.split(), True)
_NOT_OF_A_WORD = re.compile(rf"[\s{MARKS}.,،，、'\"״\u064b-]")


class Frame(NamedTuple):
    date_first: bool
    bracket: bool
    colon: bool
    """As early iPhones ended a stamp. Without either, it ends in Android's dash."""


class Stamp(NamedTuple):
    date: tuple[str, str, str]
    seconds: int
    """Into the day, or into its half."""
    words: str
    """Whatever stands around the time: PM, "um", "klo"."""
    frame: Frame
    """WhatsApp frames the lines that people copy in another way than those that it exports."""
    style: tuple[object, ...]
    """The finer points, which a date that somebody typed is unlikely to match."""
    length: int


def stamp_of(line: str) -> Stamp | None:
    """Parse the date and time that open a line, if any do."""
    found = _DATE_FIRST.match(line) or _CLOCK_FIRST.match(line)
    if not found:
        return None
    a, b, c, hour, minute, second, before, after, separator, bracket, close = found.group(*_FIELDS)
    if int(hour) > 24 or int(minute) > 59:
        return None
    seconds = 3600 * int(hour) + 60 * int(minute) + int(second or 0)
    form = _form(found.re is _DATE_FIRST, bracket, close, separator, before, after, bool(second), len(a + c) > 4)
    return Stamp((a, b, c), seconds, *form, found.end())


def times_of(stamps: list[Stamp]) -> list[float | None]:
    """Give the times under the order of day, month and year that best keeps them in sequence, and close together."""
    afternoon = _afternoon_words(stamps)
    clocks = [
        stamp.seconds % 43_200 + 43_200 * afternoon[stamp.words]
        if stamp.words in afternoon and stamp.seconds < 13 * 3600
        else stamp.seconds
        for stamp in stamps
    ]
    dates = [stamps[0].date, *(new.date for old, new in pairwise(stamps) if new.date != old.date)]
    faults, spans = dict[str, float](), dict[str, float]()
    for order in ("dmy", "mdy", "ymd", "ydm"):
        days = [day for date in dates if (day := _midnight(date, order)) is not None]
        faults[order] = 2 * (len(dates) - len(days)) + sum(new < old for old, new in pairwise(days))
        spans[order] = max(days, default=0) - min(days, default=0)
    faults["ydm"] += 0.5  # few locales write it, so it loses a tie
    best = min(faults, key=lambda order: (faults[order], spans[order]))
    midnights = [_midnight(stamp.date, best) for stamp in stamps]
    return [None if day is None else day + clock for day, clock in zip(midnights, clocks, strict=True)]


@lru_cache(maxsize=4096)
def _midnight(numbers: tuple[str, str, str], order: str) -> float | None:
    """Return the start of a date, or None if the three numbers are no date in that order."""
    year, month, day = (int(numbers[order.index(part)]) for part in "ymd")
    if not (1 <= month <= 12 and 1 <= day <= 31 and len(numbers[order.index("y")]) in (2, 4)):
        return None
    if 1300 < year < 1600:  # a Persian or Islamic year, whose months have other lengths: only the order is right
        return ((year - 1349) * 372 + month * 31 + day) * DAY
    year += 2000 if year < 100 else -543 if year > 2400 else 0  # Thai years count from 543 BC
    days_in_a_leap_year = monthrange(2000, month)[1]  # cut to two digits, a Thai leap year doesn't look like one
    return timegm((year, month, day, 0, 0, 0)) if day <= days_in_a_leap_year else None


def _afternoon_words(stamps: list[Stamp]) -> dict[str, bool]:
    """Of two unknown words, the afternoon's is the one that follows the other within a day."""
    used = {stamp.words for stamp in stamps}
    found = {words: half for words in used if (half := _half_of_day(words)) is not None}
    if len(used) == 2 and len(found) < 2 and all(stamp.seconds < 13 * 3600 for stamp in stamps):
        later = Counter(new.words for old, new in pairwise(stamps) if new.date == old.date and new.words != old.words)
        if later:
            return {words: words == later.most_common(1)[0][0] for words in used}
    return found


def _half_of_day(words: str) -> bool | None:
    parts = words.split("|")
    spellings = [*parts, *(part[1:] for part in parts)]
    return next((_IS_AFTERNOON[each] for each in spellings if each in _IS_AFTERNOON), None)


@lru_cache(maxsize=256)
def _form(
    date_first: bool, bracket: str, close: str, separator: str, before: str, after: str, seconds: bool, long_year: bool
) -> tuple[str, Frame, tuple[object, ...]]:
    words = _NOT_OF_A_WORD.sub("", f"{before}|{after}").lower()
    frame = Frame(date_first, bool(bracket), close == ":")
    return words, frame, (seconds, separator, "," in before, words != "|", long_year)
