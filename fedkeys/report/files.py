"""Write a report's files, and never over one that something else wrote or changed."""

import io
import re
import zlib
from pathlib import Path

from matplotlib.figure import Figure

from fedkeys.errors import InputError, trying_to

PAGE_OPENING = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>fedkeys report</title>
"""
FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
# A figure ends in its own checksum, since its metadata would live on in a paper or an edited copy.
_SEAL = b"<!-- fedkeys %08x -->\n"
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}, ".png": {"Software": None}}


def file_name(description: str) -> str:
    return "-".join(re.findall(r"\w+", description.lower().replace("'", ""))) + ".pdf"


def drawn(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix[1:], dpi=200, metadata=_UNDATED[suffix])
    return file.getvalue()


def sealed(figure: Figure, suffix: str) -> bytes:
    data = drawn(figure, suffix) + (b"%" if suffix == ".pdf" else b"")
    return data + _SEAL % zlib.crc32(data)


def write_all(files: dict[Path, bytes]) -> None:
    """Write all the files, unless one would replace what a report didn't write."""
    for file in files:
        with trying_to(f"write {file}"):
            if file.exists() and not (file.is_file() and _is_a_reports(file.read_bytes())):
                raise InputError(f"{file} isn't as a report wrote it, and would be lost. Choose another name.")
    for file, data in files.items():
        with trying_to(f"write {file}"):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)


def _is_a_reports(data: bytes) -> bool:
    body = data[: -len(_SEAL % 0)]
    is_a_page = data.replace(b"\r", b"").startswith(PAGE_OPENING.encode())
    return not data or is_a_page or data == body + _SEAL % zlib.crc32(body)
