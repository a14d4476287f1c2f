"""What made a run's folder: a release that may be too new to read, and a script that may have replaced parts."""

from contextlib import suppress
from pathlib import Path

import msgspec

from fedkeys.config.file import FOLDER_FORMAT, check_heading
from fedkeys.files import read_text
from fedkeys.models.files import refuse_newer
from fedkeys.recording.paths import CONFIG, SUMMARY


class _AnySummary(msgspec.Struct):
    format: int


class _Replacements(msgspec.Struct):
    replaced: list[str]


def replaced_parts(folder: Path) -> list[str]:
    """Known once the run has ended."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode((folder / SUMMARY).read_bytes(), type=_Replacements).replaced
    return []


def check_format(folder: Path) -> None:
    """An unfinished run has no summary, so its config names the format too."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        summary = msgspec.json.decode((folder / SUMMARY).read_bytes(), type=_AnySummary)
        refuse_newer(folder, summary.format, FOLDER_FORMAT)
    if (folder / CONFIG).is_file():
        check_heading(folder / CONFIG, read_text(folder / CONFIG))
