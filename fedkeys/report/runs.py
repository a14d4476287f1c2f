"""What a report reads from a run's folder, finished or not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from fedkeys.broker.protocol.progress import Count, RoundRecord, Share
from fedkeys.config.file import read_config
from fedkeys.errors import InputError
from fedkeys.recording.folder import RunFolder, replaced_parts
from fedkeys.recording.paths import CONFIG, METRICS, PHONES
from fedkeys.recording.tables import read_table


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
    return read_table(path, PhoneRow) if path.exists() else []
