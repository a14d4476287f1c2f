"""Excel's xlsx. openpyxl parses through defusedxml, so no entity is expanded."""

import io
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any
from zipfile import ZipFile

from fedkeys.corpora.exports import limits
from fedkeys.corpora.exports.files import File, Walk, explained, open_member
from fedkeys.corpora.exports.log import Log, Unrecognised, Unusable
from fedkeys.corpora.exports.table import Columns, read_table
from fedkeys.errors import InputError

_EXCELS_ROWS = 2**20


def read_workbook(file: File, columns: Columns, walk: Walk) -> list[Log]:
    """Read every sheet that has the columns."""
    data = file.read()
    _check_parts(data, file, walk)
    logs, passed_over = [], {}
    for title, rows in _sheets(data).items():
        try:
            logs.append(read_table("xlsx", rows, columns))
        except Unusable as error:
            if rows:
                passed_over[title] = error
    if not logs:
        raise next(iter(passed_over.values()), Unrecognised("It is empty."))
    logs[0].notes += [f"The sheet {title!r} has no columns of people and text." for title in passed_over]
    return logs


def _check_parts(data: bytes, file: File, walk: Walk) -> None:
    with explained(file.path):
        archive = ZipFile(io.BytesIO(data))
        if "xl/workbook.xml" not in archive.namelist():
            kind = Unusable if file.suffix in (".ods", ".xlsb") else Unrecognised
            raise kind("It is a document of a kind that can't be read. Save it as xlsx, CSV or plain text.")
        for member in archive.infolist():
            if member.file_size > limits.FILE_BYTES:
                raise InputError(f"A part of it unpacks to more than the limit, {limits.FILE_BYTES:,} bytes.")
            walk.charge(member, file.path)
            open_member(archive, member).close()


def _sheets(data: bytes) -> dict[str, list[list[str]]]:
    """A formula gives its stored result. Without one, it is text that began with an equals sign."""
    try:
        with warnings.catch_warnings(action="ignore"):
            sheets = _cells(data, results=False)
            if any(cell.startswith("=") for rows in sheets.values() for row in rows.values() for cell in row):
                for title, rows in _cells(data, results=True).items():
                    for at, row in rows.items():
                        sheets[title][at] = [new or old for new, old in zip(row, sheets[title][at], strict=True)]
    except Exception as error:  # openpyxl lets through whatever a damaged file causes
        cause = error.__cause__ or error
        if type(cause).__module__.startswith("defusedxml"):
            raise InputError("The workbook declares XML entities, which are never expanded.") from error
        raise InputError(f"The workbook is damaged ({cause}). Save it again, or as CSV.") from error
    return {title: list(rows.values()) for title, rows in sheets.items()}


def _cells(data: bytes, *, results: bool) -> dict[str, dict[int, list[str]]]:
    from openpyxl import load_workbook

    book = load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False)
    return {sheet.title: dict(_filled_rows(sheet)) for sheet in book.worksheets}


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs declare too few rows
    for at, row in enumerate(islice(sheet.iter_rows(), _EXCELS_ROWS)):
        if any(cell.value is not None for cell in row):
            yield at, [unescape(_shown(cell)) for cell in row]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return str(value)
