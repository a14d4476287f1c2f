"""A folder from a newer release is refused before anything in it is misread, or changed."""

from contextlib import suppress
from pathlib import Path

import msgspec

from fedkeys.config.file import FOLDER_FORMAT, check_heading, read_text
from fedkeys.models.files import refuse_newer
from fedkeys.run_folder.paths import CONFIG, SUMMARY


class _AnySummary(msgspec.Struct):
    format: int


def check_format(folder: Path) -> None:
    """An unfinished run has no summary, so its config names the format too."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        summary = msgspec.json.decode((folder / SUMMARY).read_bytes(), type=_AnySummary)
        refuse_newer(folder, summary.format, FOLDER_FORMAT)
    if (folder / CONFIG).is_file():
        check_heading(folder / CONFIG, read_text(folder / CONFIG))
