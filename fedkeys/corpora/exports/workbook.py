"""Excel's xlsx."""

import io
import warnings
from itertools import islice
from typing import Any
from zipfile import ZipFile

from fedkeys.corpora.exports.files import File
from fedkeys.corpora.exports.log import Log, Unrecognised
from fedkeys.corpora.exports.table import Columns, NoTable, read_table
from fedkeys.errors import InputError

_EXCELS_ROWS = 2**20


def read_workbook(file: File, columns: Columns) -> list[Log]:
    """Read every sheet that has the columns."""
    data = file.read()
    if "xl/workbook.xml" not in ZipFile(io.BytesIO(data)).namelist():
        kind = InputError if file.suffix in (".ods", ".xlsb") else Unrecognised
        raise kind("It is a document of a kind that can't be read. Save it as xlsx, CSV or plain text.")
    logs, passed_over = [], {}
    for title, rows in _sheets(data).items():
        try:
            logs.append(read_table("xlsx", rows, columns))
        except NoTable as error:
            if any(map(any, rows)):
                passed_over[title] = error
    if not logs:
        raise next(iter(passed_over.values()), Unrecognised("It is empty."))
    logs[0].notes += [f"The sheet {title!r} has no columns of people and text." for title in passed_over]
    return logs


def _sheets(data: bytes) -> dict[str, list[list[str]]]:
    """A formula gives its stored result. Without one, it is text that began with an equals sign."""
    sheets = _cells(data, results=False)
    if any(cell.startswith("=") for rows in sheets.values() for row in rows for cell in row):
        for title, rows in _cells(data, results=True).items():
            for row, results in zip(sheets[title], rows, strict=True):
                row[:] = [result or cell for cell, result in zip(row, results, strict=True)]
    return sheets


def _cells(data: bytes, *, results: bool) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=results, keep_links=False):
                sheet.reset_dimensions()  # some programs declare too few rows
                rows = islice(sheet.iter_rows(), _EXCELS_ROWS)
                sheets[sheet.title] = [[unescape(_shown(cell)) for cell in row] for row in rows if row]
    except Exception as error:  # openpyxl lets through whatever a damaged file causes
        raise InputError(f"The workbook is damaged ({error.__cause__ or error}). Save it again, or as CSV.") from error
    return sheets


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value)
