"""Recognise a file's format from its content. Its name only settles what the content leaves open."""

import re

from fedkeys.corpora.exports.channels import DISCORD_BANNER, read_channel, read_discord_text
from fedkeys.corpora.exports.decoding import decode, peek, unix_lines
from fedkeys.corpora.exports.delimited import likeliest_separator, read_delimited, separator_of
from fedkeys.corpora.exports.files import ZIP_MARK, File, Walk
from fedkeys.corpora.exports.json_text import documents_in
from fedkeys.corpora.exports.leaf import is_leaf, read_leaf
from fedkeys.corpora.exports.log import Log, Unrecognised, Unusable
from fedkeys.corpora.exports.messenger import is_messenger, read_messenger
from fedkeys.corpora.exports.plain import read_plain
from fedkeys.corpora.exports.records import read_records
from fedkeys.corpora.exports.signal_export import is_signal, read_signal
from fedkeys.corpora.exports.sms import is_sms_backup, read_sms_backup
from fedkeys.corpora.exports.table import Columns
from fedkeys.corpora.exports.telegram import is_telegram, mended_json, read_telegram
from fedkeys.corpora.exports.whatsapp.reader import is_whatsapp, read_whatsapp
from fedkeys.corpora.exports.workbook import read_workbook
from fedkeys.errors import InputError

_JSON_READERS = ((is_leaf, read_leaf), (is_telegram, read_telegram), (is_messenger, read_messenger))
_JSON_SUFFIXES, _TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv", ".tab", ".psv")
_PLAIN_SUFFIXES = (".txt", ".text", "")
_JSON = re.compile(r'\s*(?:\[\s*){0,2}\{\s*"(?:[^"\n]|\\")*"\s*:|\s*\[\s*\[\s*["\[]')
_HTML = re.compile(r"<!doctype html|<html", re.IGNORECASE)
_ABOUT_THE_FOLDER = re.compile(r"readme|licen[sc]e|copying|notice|changelog|no-data", re.IGNORECASE)
_OLD_OFFICE_MARK = b"\xd0\xcf\x11\xe0"


def read_file(file: File, columns: Columns, encoding: str | None, walk: Walk) -> list[Log]:
    """Read a file with its format's reader. In a folder, only a file that is called so can be plain text."""
    head = file.head()
    if head.startswith(ZIP_MARK):
        return read_workbook(file, columns, walk)
    if head.startswith(_OLD_OFFICE_MARK) and file.suffix in (".xls", ".xlsx"):
        raise Unusable("It is an old or password-protected workbook. Save it as xlsx or CSV, with no password.")
    if file.suffix in (".zip", ".xlsx"):
        raise Unusable("It is empty or damaged: it doesn't begin as such a file does.")
    beginning = peek(head, encoding)
    if beginning is None:
        kind = Unusable if file.suffix in (".txt", *_JSON_SUFFIXES, *_TABLE_SUFFIXES) else Unrecognised
        raise kind(f"It isn't {encoding + ' ' if encoding else ''}text, a workbook or a zip.")
    if is_sms_backup(beginning):
        return read_sms_backup(file, encoding)
    if beginning.startswith("<") and _HTML.search(beginning):
        raise Unrecognised("It is a web page. Export the chat again, and choose JSON as the format.")
    if beginning.startswith("<?xml") or file.suffix == ".xml":
        raise Unrecognised("It is XML, but not a backup of messages by SMS Backup & Restore.")
    text, used = decode(file.read(), encoding)
    logs = _read_text(text, file, columns)
    if not encoding and used not in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):  # the last three say what they are
        logs[0].is_guessed = True
        logs[0].notes.append(f"Text that isn't UTF-8 was read as {used}, a guess. If it looks wrong, give --encoding.")
    return logs


def _read_text(text: str, file: File, columns: Columns) -> list[Log]:
    if not text or text.isspace():
        raise Unrecognised("It is empty.")
    if is_signal(lines := unix_lines(text), file.suffix):
        return [read_signal(lines)]
    if DISCORD_BANNER.match(lines):
        return [read_discord_text(lines)]
    if file.suffix not in _TABLE_SUFFIXES and is_whatsapp(text):
        return [read_whatsapp(text)]
    if _JSON.match(text[:2_000]) or (file.suffix in _JSON_SUFFIXES and text.lstrip().startswith(("[", "{"))):
        return _read_json(text, columns)
    is_plain = file.suffix in _PLAIN_SUFFIXES
    # Far down a text file, "user, message" is something that was said.
    separator = separator_of(lines, columns.fit, 5) if is_plain else separator_of(lines, columns.fit)
    if not separator and is_whatsapp(text):
        return [read_whatsapp(text)]
    if separator or file.suffix in _TABLE_SUFFIXES:
        return [read_delimited(lines, separator or likeliest_separator(lines), columns)]
    if file.suffix in _JSON_SUFFIXES:
        return _read_json(text, columns)
    if not file.alone and (not is_plain or _ABOUT_THE_FOLDER.fullmatch(file.path.stem)):
        raise Unrecognised("It is in no known format. A person's own lines belong in a file called NAME.txt.")
    if _is_tabbed(lines) or (file.alone and columns != Columns()):
        return [read_delimited(lines, likeliest_separator(lines), columns)]
    return [read_plain(lines)]


def _read_json(text: str, columns: Columns) -> list[Log]:
    try:
        documents = documents_in(text)
    except InputError:
        if (mended := mended_json(text)) == text:
            raise
        documents = documents_in(mended)
    for recognises, read in _JSON_READERS:
        if documents and all(map(recognises, documents)):
            return [log for document in documents for log in read(document)]
    channel = read_channel(documents[0] if len(documents) == 1 else documents, columns)
    return [channel or read_records(documents, columns)]


def _is_tabbed(text: str) -> bool:
    """Excel's "Unicode text" is a table in a .txt file."""
    tabs = [line.strip().count("\t") for line in text[:20_000].split("\n")[:20] if line.strip()]
    return len(tabs) > 1 and len(set(tabs)) == 1 and tabs[0] > 0
