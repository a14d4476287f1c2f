"""What a report reads from a run's folder, finished or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fedkeys.broker.protocol.progress import Count, RoundRecord, Share
from fedkeys.config.file import read_config
from fedkeys.device_sim.data.exports.decoding import unix_lines
from fedkeys.device_sim.data.exports.delimited import rows_of, separator_of
from fedkeys.device_sim.data.exports.table import Row
from fedkeys.errors import InputError
from fedkeys.files import read_text
from fedkeys.recording.folder import RunFolder, replaced_parts
from fedkeys.recording.paths import CONFIG, METRICS, PHONES


class PhoneRow(msgspec.Struct):
    reported: Count
    held_out_symbols: Count
    accuracy: Share | None


@dataclass(frozen=True)
class StoredRun:
    name: str
    settings: dict[str, Any]
    records: list[RoundRecord]
    phones: list[PhoneRow]
    """Empty until the run has ended."""
    replaced: Sequence[str] = ()

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        if not (folder / METRICS).is_file():
            raise InputError(f"{folder} holds no {METRICS}. Is it the folder of a run that has done a round?")
        records = RunFolder(folder).read_records()
        if not records:
            raise InputError(f"{folder / METRICS} holds no rounds.")
        settings = read_config(folder / CONFIG).given()
        return cls(str(folder), settings, records, _phones(folder / PHONES), replaced_parts(folder))

    @property
    def kept(self) -> RoundRecord:
        """The round whose model the folder holds, or else the last that was scored."""
        if self.settings.get("keep") == "best":
            return min(self.records, key=lambda record: record.bits_per_char or math.inf)
        return next((record for record in reversed(self.records) if record.accuracy is not None), self.records[-1])


def _phones(path: Path) -> list[PhoneRow]:
    if not path.exists():
        return []
    text = unix_lines(read_text(path))
    try:
        return _phone_rows(text)
    except InputError as error:
        raise InputError(f"{path}: {error} Delete the file, to report without it.") from error


def _phone_rows(text: str) -> list[PhoneRow]:
    """A spreadsheet may have saved it again, with its own separator and decimal comma."""
    separator = separator_of(text, _is_header) or ","
    rows = ((line, row) for line, row in rows_of(text, separator) if any(map(str.strip, row)))
    header = next((_names(row) for _, row in rows if _is_header(row)), None)
    if header is None:
        raise InputError(f"It lacks one of the columns {', '.join(PhoneRow.__struct_fields__)}.")
    phones = []
    for line, row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise InputError(f"Line {line} has {len(row)} cells under {len(header)} column names.")
        cells = dict(zip(header, map(str.strip, row), strict=False))
        accuracy = cells.get("accuracy", "").replace(",", ".") or None
        if cells.get("phone", "").lower() in ("total", "sum"):
            continue
        if not (cells.get("reported", "") + cells.get("held_out_symbols", "")).isdigit():  # 1.000 isn't 1
            raise InputError(f"Line {line} is damaged: its counts aren't plain whole numbers.")
        try:
            phones.append(msgspec.convert({**cells, "accuracy": accuracy}, PhoneRow, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"Line {line} is damaged: {error}.") from error
    return phones


def _names(row: Row) -> list[str]:
    return [cell.strip().lower().replace(" ", "_") for cell in row]


def _is_header(row: Row) -> bool:
    return set(PhoneRow.__struct_fields__) <= set(_names(row))
