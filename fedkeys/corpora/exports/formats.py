"""Recognise a file's format from its content. Its name only settles what the content leaves open."""

import re

from fedkeys.corpora.exports.channels import DISCORD_BANNER, read_channel, read_discord_text
from fedkeys.corpora.exports.decoding import decode, encoding_of, unix_lines
from fedkeys.corpora.exports.delimited import read_delimited, separator_of
from fedkeys.corpora.exports.files import ZIP_MARK, File
from fedkeys.corpora.exports.json_text import documents_in
from fedkeys.corpora.exports.leaf import is_leaf, read_leaf
from fedkeys.corpora.exports.log import Log, Unrecognised
from fedkeys.corpora.exports.messenger import is_messenger, read_messenger
from fedkeys.corpora.exports.plain import read_plain
from fedkeys.corpora.exports.records import read_records
from fedkeys.corpora.exports.signal_export import is_signal, read_signal
from fedkeys.corpora.exports.sms import SMS_OPENING, read_sms_backup
from fedkeys.corpora.exports.table import Columns
from fedkeys.corpora.exports.telegram import is_telegram, mended_json, read_telegram
from fedkeys.corpora.exports.whatsapp.reader import is_whatsapp, read_whatsapp
from fedkeys.corpora.exports.workbook import read_workbook
from fedkeys.errors import InputError, named

_JSON_READERS = ((is_leaf, read_leaf), (is_telegram, read_telegram), (is_messenger, read_messenger))
_JSON_SUFFIXES, _TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".tab", ".psv")
_PLAIN_SUFFIXES = (".txt", ".text", "")
_JSON = re.compile(r'\s*(?:\[\s*){0,2}\{\s*"(?:[^"\n]|\\")*"\s*:|\s*\[\s*\[\s*["\[]')
_HTML = re.compile(r"\s*(?=<).*?<(?:!doctype html|html)", re.IGNORECASE | re.DOTALL)
_ABOUT_THE_FOLDER = re.compile(r"readme|licen[sc]e|copying|notice|changelog|no-data", re.IGNORECASE)
_MEDIA_MARKS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"OggS\0", b"{\\rtf")
_CONTROL = re.compile(r"[\x00-\x06\x0e-\x19]")


def read_file(file: File, columns: Columns, encoding: str | None) -> list[Log]:
    """Read a file with its format's reader."""
    logs = _read(file, columns, encoding)
    for log in logs:
        log.path = file.path
    return logs


def _read(file: File, columns: Columns, encoding: str | None) -> list[Log]:
    head = file.head()
    if not head:
        raise Unrecognised("It is empty.")
    if head.startswith(ZIP_MARK):
        return read_workbook(file, columns)
    beginning = "" if head.startswith(_MEDIA_MARKS) else decode(head, encoding or encoding_of(head))
    is_text = len(_CONTROL.findall(beginning)) < len(beginning) / 50 + 3 * bool(beginning)
    if file.suffix in (".zip", ".xlsx") or (file.suffix == ".xls" and not is_text):
        raise InputError("It is damaged, very old, or has a password. Save it again as a zip, xlsx or CSV.")
    if not is_text:
        kind = InputError if file.suffix in (".txt", *_JSON_SUFFIXES, *_TABLE_SUFFIXES) else Unrecognised
        raise kind(f"It isn't {encoding + ' ' if encoding else ''}text, a workbook or a zip.")
    if SMS_OPENING.match(beginning):
        return [read_sms_backup(file, encoding or encoding_of(head))]
    if _HTML.match(beginning):
        raise Unrecognised("It is a web page. Export the chat again, and choose JSON as the format.")
    if beginning.lstrip().startswith("<?xml") or file.suffix == ".xml":
        raise Unrecognised("It is XML, but not a backup of messages by SMS Backup & Restore.")
    data = file.read()
    used = encoding or encoding_of(data)
    logs = _read_text(decode(data, used, "strict" if encoding else "replace"), file, columns)
    if not (encoding or used.startswith("utf")):
        logs[0].is_guessed = True
        logs[0].notes.append(f"Text that isn't UTF-8 was read as {used}. If that is wrong, give {named('encoding')}.")
    return logs


def _read_text(text: str, file: File, columns: Columns) -> list[Log]:
    """In a folder, only a file that is called so can be plain text."""
    lines, is_plain = unix_lines(text), file.suffix in _PLAIN_SUFFIXES
    if not text.strip():
        raise Unrecognised("It is empty.")
    if is_signal(lines, file.suffix):
        return [read_signal(lines)]
    if DISCORD_BANNER.match(lines):
        return [read_discord_text(lines)]
    # Far down a text file, "user, message" is something that was said.
    has_a_header = separator_of(lines, columns.fit, 5 if is_plain else 50)
    if is_whatsapp(text) and not (has_a_header and file.suffix in _TABLE_SUFFIXES):
        return [read_whatsapp(text)]
    opens_as_json = text.lstrip().startswith(("[", "{"))
    if _JSON.match(text[:2_000]) or (file.suffix in _JSON_SUFFIXES and (opens_as_json or not has_a_header)):
        return _read_json(text, columns)
    if has_a_header or file.suffix in _TABLE_SUFFIXES:
        return [read_delimited(lines, columns)]
    if not file.alone and (not is_plain or _ABOUT_THE_FOLDER.fullmatch(file.path.stem)):
        raise Unrecognised("It is in no known format. A person's own lines belong in a file called NAME.txt.")
    if _is_tabbed(lines) or (file.alone and columns != Columns()):
        return [read_delimited(lines, columns)]
    return [read_plain(lines)]


def _read_json(text: str, columns: Columns) -> list[Log]:
    try:
        documents = documents_in(text)
    except InputError:
        documents = documents_in(mended_json(text))
    for recognises, read in _JSON_READERS:
        if documents and all(map(recognises, documents)):
            return [log for document in documents for log in read(document)]
    format, value = ("JSON", documents[0]) if len(documents) == 1 else ("JSON Lines", documents)
    return [read_channel(value, columns) or read_records(format, value, columns)]


def _is_tabbed(text: str) -> bool:
    """Excel's "Unicode text" is a table in a .txt file."""
    tabs = [line.strip().count("\t") for line in text[:20_000].split("\n")[:20] if line.strip()]
    return len(tabs) > 1 and len(set(tabs)) == 1 and tabs[0] > 0
