"""The files that hold recorded availability."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedkeys.corpora.exports.decoding import decode, peek, unix_lines
from fedkeys.corpora.exports.delimited import likeliest_separator, rows_of, separator_of
from fedkeys.corpora.exports.files import file_at
from fedkeys.corpora.exports.json_text import documents_in, string
from fedkeys.corpora.exports.table import Row, named, plain_name
from fedkeys.corpora.exports.times import DAY, readings
from fedkeys.errors import InputError

Intervals = list[tuple[float, float]]
_Record = tuple[str, str, str, str]
"""Where it stands in the file, the phone, the start and the end."""

_COLUMNS = (
    ("phone phoneid device deviceid client clientid", "user userid person guid name", "id"),
    ("start starttime starts startat startedat startdate startseconds begin from on",),
    ("end endtime ends endat endedat enddate endseconds stop finish until to off",),
)
_EXCELS_1970, _EXCELS_2000, _EXCELS_2100 = 25_569, 36_526, 73_051
_JSON_OPENING = re.compile(r'\{\s*["\']')
_MISSING = ("", "nan", "na", "n/a", "null", "none", "inf", "-inf")


def read_intervals(path: Path) -> list[Intervals]:
    """Read each phone's intervals, in seconds, as they were recorded. A missing time is NaN."""
    file = file_at(path)
    try:
        if not (beginning := peek(file.head())):
            raise InputError("It is empty, or isn't text. Traces are JSON or CSV.")
        text = unix_lines(decode(file.read())[0])
        # JSON with a comment above it is damaged JSON, and not a table that lacks its header.
        is_json = beginning.startswith(("{", "[")) or (_JSON_OPENING.search(beginning) and not _separator(text))
        return _intervals(_from_json(text) if is_json else _from_csv(text))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _from_json(text: str) -> list[_Record]:
    records = []
    for document in documents_in(text):
        if not isinstance(document, dict):
            raise InputError('Traces in JSON look like {"phone": [[start, end], ...]}.')
        for phone, intervals in document.items():
            where = f"For the phone {phone!r}"
            if not isinstance(intervals or [], list) or not all(map(_is_an_interval, intervals or [])):
                raise InputError(f"{where}, there should be a list of [start, end].")
            pairs = (each or ["", ""] for each in intervals or [[]])
            records += [(where, phone, string(start), string(end)) for start, end in pairs]
    return records


def _is_an_interval(value: Any) -> bool:
    return isinstance(value, list) and len(value) in (0, 2) and all(isinstance(each, str | None) for each in value)


def _separator(text: str) -> str | None:
    return separator_of(text, lambda row: bool(_columns(row)))


def _from_csv(text: str) -> list[_Record]:
    separator = _separator(text) or likeliest_separator(text)
    rows = [(line, row) for line, row in rows_of(text, separator) if any(map(str.strip, row))]
    start = next((at for at, (_, row) in enumerate(rows[:50]) if _columns(row)), None)
    if start is not None:
        header, rows = rows[start][1], rows[start + 1 :]
        phone, begin, end = _columns(header)
    elif rows and len(rows[0][1]) == 3 and any(times[0] is not None for times in readings(rows[0][1][1:]).values()):
        header, (phone, begin, end) = ["phone", "start", "end"], range(3)
    else:
        raise InputError("Traces in CSV need the columns phone, start and end.")
    for line, row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise InputError(f"Line {line} has {len(row)} cells under {len(header)} column names.")
    padded = ((line, row + [""] * len(header)) for line, row in rows if row != header and len(row) > 1)
    padded = ((line, row) for line, row in padded if plain_name(row[phone]) not in ("total", "sum"))
    return [(f"On line {line}", row[phone].strip(), row[begin].strip(), row[end].strip()) for line, row in padded]


def _columns(header: Row) -> Sequence[int]:
    found = [next((at for names in ranks for at in named(header, names)), None) for ranks in _COLUMNS]
    columns = [at for at in found if at is not None]
    return columns if len(columns) == len(_COLUMNS) else []


def _intervals(records: list[_Record]) -> list[Intervals]:
    values = _ungrouped([value for _, _, start, end in records for value in (start, end)])
    found = readings(values)
    times = next(iter(found.values()))
    # Within one day, it makes no difference which day that is.
    is_ambiguous = len(found) > 1 and len({time // DAY for time in times if time is not None}) > 1
    for at, (value, *meanings) in enumerate(zip(values, *found.values(), strict=True)):
        where = records[at // 2][0]
        if meanings[0] is None and value.lower() not in _MISSING:
            raise InputError(f"{where}, {value[:40]!r} is neither seconds nor a date.")
        if is_ambiguous and len(set(meanings)) > 1:
            raise InputError(f"{where}, {value!r} may have the day or the month first. Save dates as YYYY-MM-DD.")
    if _are_excels_dates(times):
        times = [time and round((time - _EXCELS_1970) * DAY) for time in times]
    phones: dict[str, Intervals] = {}
    for (where, phone, *written), start, end in zip(records, times[::2], times[1::2], strict=True):
        if not phone.strip():
            raise InputError(f"{where}, the phone has no name. Give every interval its phone.")
        intervals = phones.setdefault(phone, [])
        if any(written):
            intervals.append((math.nan if start is None else start, math.nan if end is None else end))
    return [phones[phone] for phone in sorted(phones)]


def _ungrouped(values: list[str]) -> list[str]:
    """Without separators of thousands. One number such as 7,200.5 shows what 3,600 means."""
    spaced = re.compile(r"\d{1,3}([\s']\d{3})+([.,]\d+)?")
    values = [re.sub(r"[\s']", "", each) if spaced.fullmatch(each) else each for each in values]
    for group, point in (",.", ".,"):
        grouped = [each for each in values if re.fullmatch(rf"[1-9]\d?\d?(\{group}\d{{3}})+(\{point}\d+)?", each)]
        if any(point in each or each.count(group) > 1 for each in grouped):
            return [each.replace(group, "") for each in values]
        if group == "," and grouped and len(grouped) == sum("," in each for each in values):
            raise InputError(f"In {grouped[0]!r}, the comma may mark thousands or a fraction. Save it without.")
    return values


def _are_excels_dates(times: list[float | None]) -> bool:
    """Days since 1900, as a date that lost its format is saved. As seconds, no session would last even two."""
    pairs = [(start, end) for start, end in zip(times[::2], times[1::2], strict=True) if start and end]
    is_brief = all(_EXCELS_2000 < start < _EXCELS_2100 and end - start < 2 for start, end in pairs)
    return is_brief and any(start % 1 or end % 1 for start, end in pairs)
