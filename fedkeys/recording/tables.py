"""Write a run's tables as CSV, and read them again, even after a spreadsheet has saved them."""

import csv
import io
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fedkeys.errors import InputError
from fedkeys.files import printable, read_text

Record = TypeVar("Record", bound=msgspec.Struct)


def as_text_cell(value: Any) -> Any:
    """Escape what a terminal would obey, and put a quote before text such as -A1, which looks like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text_cell, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def csv_table(rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> bytes:
    """Write a header and the rows. A cell that a row lacks stays empty."""
    names = list(columns)
    return csv_lines(chain([names], (map(row.get, names) for row in rows)))


def read_table(path: Path, kind: type[Record], *, growing: bool = False) -> list[Record]:
    """Read a record from each row. The last line of a `growing` file is left out if it is only half written."""
    from fedkeys.corpora.exports.decoding import unix_lines  # only a report needs these readers

    text = unix_lines(read_text(path))
    try:
        try:
            return _records(text, kind)
        except InputError:
            if not growing or text.endswith("\n"):
                raise
            return _records(text.rpartition("\n")[0], kind)
    except InputError as error:
        raise InputError(f"{path}: {error} Delete the file, to report without it.") from error


def _records(text: str, kind: type[Record]) -> list[Record]:
    from fedkeys.corpora.exports.delimited import rows_of, separator_of

    fields = {each.name: each.type for each in msgspec.inspect.type_info(kind).fields}  # type: ignore[attr-defined]

    def names(row: Iterable[Any]) -> list[str]:
        return [cell.strip().lower().replace(" ", "_") for cell in row]

    separator = separator_of(text, lambda row: fields.keys() <= set(names(row))) or ","
    rows = ((line, row) for line, row in rows_of(text, separator) if any(map(str.strip, row)))
    header = next((names(row) for _, row in rows if fields.keys() <= set(names(row))), None)
    if header is None:
        raise InputError(f"It lacks one of the columns {', '.join(fields)}.")
    records = []
    for line, row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise InputError(f"Line {line} has {len(row)} cells under {len(header)} column names.")
        cells = dict(zip(header, map(str.strip, row), strict=False))
        if row[0].strip().lower() in ("total", "sum"):
            continue
        try:
            values = {name: _value(cells.get(name, ""), each) for name, each in fields.items()}
            records.append(msgspec.convert(values, kind, strict=False))
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"Line {line} is damaged: {error}.") from error
    return records


def _value(cell: str, kind: msgspec.inspect.Type) -> str | None:
    if isinstance(kind, msgspec.inspect.StrType):
        return cell
    if isinstance(kind, msgspec.inspect.IntType) and not cell.isdigit():  # 1.000 isn't 1
        raise ValueError("its counts aren't plain whole numbers")
    return cell.replace(",", ".") or None
