"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from fedkeys.corpora.exports import limits
from fedkeys.corpora.exports.log import Log
from fedkeys.corpora.exports.table import HEADER_WITHIN_ROWS, Columns, Row, read_table
from fedkeys.errors import InputError

_SEPARATORS = ",;\t|"
_EXCELS_HINT = re.compile(r'\s*"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_TOP_CHARS = 50_000
# Spaces after a closing quote would fail strict parsing, which is needed to notice a quote that never closes.
_QUOTED_CELL = r'(?:^|(?<={0})) *+("(?:[^"]++|"")*+") *+(?={0}|$)'


def separator_of(text: str, is_header: Callable[[Row], bool], within: int = HEADER_WITHIN_ROWS) -> str | None:
    """Find the separator under which a header appears soonest, if any does."""
    if hint := _EXCELS_HINT.match(text):
        return hint[1]
    found = []
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text[:_TOP_CHARS]), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            filled = islice((row for row in rows if any(map(str.strip, row))), within)
            found += [(at, -len(row), separator) for at, row in enumerate(filled) if is_header(row)]
    return min(found)[2] if found else None


def likeliest_separator(text: str) -> str:
    """Return the separator that occurs most often."""
    return max(_SEPARATORS, key=text[:_TOP_CHARS].count)


def rows_of(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Parse the rows, each with the number of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), 10 * limits.MESSAGE_CHARS))
    if hint := _EXCELS_HINT.match(text):
        text = "\n" + text[hint.end() :]
    if f'" {separator}' in text or '" \n' in text or '"  ' in text:
        text = re.sub(_QUOTED_CELL.format(re.escape(separator)), r"\1", text, flags=re.MULTILINE)
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _quotes_are_text(text) else csv.QUOTE_MINIMAL
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(f"A cell on line {line} is past the limit of {limits.MESSAGE_CHARS:,}.") from error
        raise InputError(
            f'A quote on line {line} isn\'t closed where its cell ends. Inside quotes, write a quote as "".'
        ) from error


def read_delimited(text: str, separator: str, columns: Columns) -> Log:
    """Read CSV or TSV as a table, and refuse a row that is wider than the header."""
    return read_table("TSV" if separator == "\t" else "CSV", _no_wider_than_header(text, separator, columns), columns)


def _no_wider_than_header(text: str, separator: str, columns: Columns) -> Iterator[Row]:
    width = None
    for count, (line, row) in enumerate(rows_of(text, separator)):
        if width is None and count < 100 * HEADER_WITHIN_ROWS and columns.fit(row):
            width = len(row)
        elif width and len(row) > width and any(map(str.strip, row[width:])):
            raise InputError(
                f"Line {line} has {len(row)} cells under {width} column names. "
                f"Put quotes around text that holds {separator!r}."
            )
        yield row


def _quotes_are_text(text: str) -> bool:
    """Many programs write TSV with no quoting. Then every line is a whole row, and a cell may open with a quote."""
    if '"' not in text or len({line.count("\t") for line in _lines(text) if line.strip()}) > 1:
        return False
    opening = re.findall(r'(?:^|\t)("[^\t\n]*)', text, re.MULTILINE)
    return not all(re.fullmatch(r'"(?:[^"]++|"")*+"', cell) for cell in opening)


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
