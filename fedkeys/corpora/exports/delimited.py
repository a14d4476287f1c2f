"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from fedkeys.corpora.exports.channels import DISCORD_HEADER, read_discord_rows
from fedkeys.corpora.exports.log import LONGEST_MESSAGE, Log
from fedkeys.corpora.exports.table import HEADER_WITHIN_ROWS, Columns, Row, read_table
from fedkeys.errors import InputError

IsHeader = Callable[[Row], object]
_SEPARATORS = ",;\t|"
_TOP_CHARS = 50_000
# Spaces after a closing quote would fail strict parsing, which is needed to notice a quote that never closes.
_QUOTED_CELL = r'(?:^|(?<={0})) *+("(?:[^"]++|"")*+") *+(?={0}|$)'


def read_delimited(text: str, columns: Columns) -> Log:
    rows = (row for _, row in rows_of(text, columns.fit))
    if text.startswith(DISCORD_HEADER) and columns == Columns():
        return read_discord_rows(islice(rows, 1, None))
    return read_table("TSV" if separator_of(text, columns.fit) == "\t" else "CSV", rows, columns)


def separator_of(text: str, is_header: IsHeader, within: int = HEADER_WITHIN_ROWS) -> str | None:
    """Find the separator under which a header appears soonest, if any does."""
    found = []
    for separator in _SEPARATORS:
        rows = csv.reader(io.StringIO(text[:_TOP_CHARS]), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            filled = islice((row for row in rows if any(map(str.strip, row))), within)
            found += [(at, -len(row), separator) for at, row in enumerate(filled) if is_header(row)]
    return min(found)[2] if found else None


def rows_of(text: str, is_header: IsHeader) -> Iterator[tuple[int, list[str]]]:
    """Parse the rows that aren't blank, each with its line. Below the header, all have as many cells as it has."""
    csv.field_size_limit(max(csv.field_size_limit(), 10 * LONGEST_MESSAGE))
    separator = separator_of(text, is_header) or max(_SEPARATORS, key=text[:_TOP_CHARS].count)
    if f'" {separator}' in text or '" \n' in text or '"  ' in text:
        text = re.sub(_QUOTED_CELL.format(re.escape(separator)), r"\1", text, flags=re.MULTILINE)
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _quotes_are_text(text, lines) else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)
    line, width = 1, 0
    try:
        for row in reader:
            if width and any(map(str.strip, row[width:])):
                advice = f"Put quotes around text that holds {separator!r}."
                raise InputError(f"Line {line} has {len(row)} cells under {width} column names. {advice}")
            if not width and is_header(row):
                width = len(row)
            if any(map(str.strip, row)):
                yield line, row + [""] * (width - len(row))
            line = reader.line_num + 1
    except csv.Error as error:
        advice = 'Inside quotes, write a quote as "".'
        raise InputError(f"A quote on line {line} isn't closed, or its cell is too long. {advice}") from error


def _quotes_are_text(text: str, lines: list[str]) -> bool:
    """Many programs write TSV with no quoting. Then every line is a whole row, and a cell may open with a quote."""
    if len({line.count("\t") for line in lines if line.strip()}) > 1:
        return False
    opening = re.findall(r'(?:^|\t)("[^\t\n]*)', text, re.MULTILINE)
    return not all(re.fullmatch(r'"(?:[^"]++|"")*+"', cell) for cell in opening)
