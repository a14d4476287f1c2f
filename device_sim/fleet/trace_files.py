"""The files that hold recorded availability."""

import math
import re
from pathlib import Path
from typing import Any

from fedkeys.corpora.exports.decoding import decode, encoding_of, unix_lines
from fedkeys.corpora.exports.delimited import rows_of, separator_of
from fedkeys.corpora.exports.files import file_at
from fedkeys.corpora.exports.json_text import documents_in, string
from fedkeys.corpora.exports.table import Row, columns_named, plain_name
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
_JSON_OPENING = re.compile(r"""\A\s*[{\[]|\{\s*["']""")
_MISSING = ("", "nan", "na", "n/a", "null", "none", "inf", "-inf")


def read_intervals(path: Path) -> list[Intervals]:
    """Read each phone's intervals, in seconds, as they were recorded. A missing time is NaN."""
    data = file_at(path).read()
    text = unix_lines(decode(data, encoding_of(data)))
    try:
        if not text.strip():
            raise InputError("It is empty. Traces are JSON or CSV.")
        is_json = _JSON_OPENING.search(text[:4096]) and not separator_of(text, _columns)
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


def _from_csv(text: str) -> list[_Record]:
    rows = list(rows_of(text, _columns))
    start = next((at for at, (_, row) in enumerate(rows[:50]) if _columns(row)), None)
    if start is not None:
        header, rows = rows[start][1], rows[start + 1 :]
    elif all(len(row) == 3 for _, row in rows) and re.search(r"\d", text):
        header = ["phone", "start", "end"]
    else:
        raise InputError("Traces in CSV need the columns phone, start and end.")
    records, columns = [], _columns(header)
    for line, row in rows:
        phone, begin, end = (row[at].strip() for at in columns)
        is_a_remark = not any(row[1:]) and (" " in row[0].strip() or not plain_name(row[0]))
        if row != header and not is_a_remark and plain_name(phone) not in ("total", "sum"):
            records.append((f"On line {line}", phone, begin, end))
    return records


def _columns(header: Row) -> list[int]:
    found = [next((at for names in ranks for at in columns_named(header, names)), None) for ranks in _COLUMNS]
    return [] if None in found else [at for at in found if at is not None]


def _intervals(records: list[_Record]) -> list[Intervals]:
    values = _ungrouped([value for _, _, start, end in records for value in (start, end)])
    found = readings(values)
    times = found[0]
    # Within one day, it makes no difference which day that is.
    is_ambiguous = len(found) > 1 and len({time // DAY for time in times if time is not None}) > 1
    for at, (value, *meanings) in enumerate(zip(values, *found, strict=True)):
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
