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
    """Read a record from each row. The last line of a `growing` file is left out until it is ended."""
    from fedkeys.corpora.exports.delimited import rows_of  # only a report needs the readers

    def names(row: Iterable[str]) -> list[str]:
        return [cell.strip().lower().replace(" ", "_") for cell in row]

    def is_header(row: Iterable[str]) -> bool:
        return fields.keys() <= set(names(row))

    fields = {each.name: msgspec.inspect.type_info(each.type) for each in msgspec.structs.fields(kind)}
    lines = read_text(path).splitlines(keepends=True)
    rows = rows_of("\n".join(line.rstrip() for line in lines if not growing or line[-1] in "\r\n"), is_header)
    records, line = [], 0
    try:
        header = next((names(row) for _, row in rows if is_header(row)), None)
        if header is None:
            raise InputError(f"It lacks one of the columns {', '.join(fields)}.")
        for line, row in rows:  # noqa: B007
            cells = dict(zip(header, map(str.strip, row), strict=False))
            if row[0].strip().lower() not in ("total", "sum"):
                values = {name: _value(cells[name], each) for name, each in fields.items()}
                records.append(msgspec.convert(values, kind, strict=False))
    except ValueError as error:
        cause = error if isinstance(error, InputError) else f"Line {line} is damaged: {error}."
        raise InputError(f"{path}: {cause} Delete the file, to report without it.") from error
    return records


def _value(cell: str, kind: msgspec.inspect.Type) -> str | None:
    if isinstance(kind, msgspec.inspect.StrType):
        return cell
    if isinstance(kind, msgspec.inspect.IntType) and not cell.removesuffix(".0").isdigit():  # 1.000 isn't 1
        raise ValueError(f"{cell[:20]!r} isn't a plain whole number")
    return cell.replace(",", ".") or None
