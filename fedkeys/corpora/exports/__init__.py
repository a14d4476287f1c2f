"""People's own text: apps' exports, tables and plain text, in a file, a folder or a zip.

`files` walks them, `formats` hands each to its reader, readers return `Log`s, and `merging` makes people of those.
"""

import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec

from fedkeys.corpora.corpus import Corpus
from fedkeys.corpora.exports.channels import SLACK, SLACK_USERS, resolve_slack_ids
from fedkeys.corpora.exports.files import Walk
from fedkeys.corpora.exports.formats import read_file
from fedkeys.corpora.exports.leaf import LEAF
from fedkeys.corpora.exports.limits import TooMuch
from fedkeys.corpora.exports.log import Log, Unrecognised, Unusable
from fedkeys.corpora.exports.merging import merge
from fedkeys.corpora.exports.messenger import MESSENGER
from fedkeys.corpora.exports.plain import PLAIN, name_people
from fedkeys.corpora.exports.records import LOOSE_JSON
from fedkeys.corpora.exports.table import Columns
from fedkeys.errors import InputError

__all__ = ["Columns", "read_exports"]

_Outcomes = list[tuple[PurePosixPath, list[Log] | InputError]]
_VERBATIM = {PLAIN, LEAF, LOOSE_JSON, "CSV", "TSV", "xlsx", "JSON", "JSON Lines"}
_NO_MESSAGES = "It is a part of an export that holds no messages."


def read_exports(root: Path, columns: Columns, encoding: str | None = None, *, resuming: bool = False) -> Corpus:
    """Read every file at or under `root`, and gather each person's messages."""
    outcomes, checksums = _read_each(root, columns, encoding, resuming)
    resolve_slack_ids([log for _, outcome in outcomes if isinstance(outcome, list) for log in outcome])
    read, ignored = _sorted_out(outcomes)
    name_people([(path, logs[0]) for path, logs in read if logs[0].format == PLAIN])
    logs = [replace(log, path=str(path)) for path, logs in read for log in logs]
    merged = merge(logs)
    unfiltered = {person: [text for text, _ in said] for person, said in merged.items()}
    filtered = {person: [safe for _, safe in said if safe] for person, said in merged.items()}
    people = {person: said for person, said in filtered.items() if said}
    secrets = sum(text != safe for said in merged.values() for text, safe in said)
    source = [columns, encoding, *(checksums[path] for path, _ in read)]
    skipped: Counter[str] = Counter()
    for log in logs:
        skipped.update(log.skipped)
    if not merged:
        raise InputError(_why_nothing(root, logs, skipped, ignored))
    return Corpus(
        people,
        skipped=dict(skipped.most_common()),
        formats=dict(Counter(logs[0].format for _, logs in read).most_common()),
        ignored={str(path): why for path, why in ignored.items()},
        notes=list(dict.fromkeys(note for log in logs for note in log.notes)),
        secrets=secrets,
        unfiltered=unfiltered,
        files_crc32=zlib.crc32(msgspec.json.encode(source)),
        is_verbatim=all(log.format in _VERBATIM and not log.is_guessed for log in logs),
    )


def _read_each(
    root: Path, columns: Columns, encoding: str | None, resuming: bool
) -> tuple[_Outcomes, dict[PurePosixPath, int]]:
    """Read each file. An error waits, since its file may turn out to be an attachment."""
    walk, outcomes, checksums = Walk(), _Outcomes(), {}
    for file in walk.files(root):
        try:
            logs = read_file(file, columns, encoding, walk)
            checksums[file.path] = file.crc32()
            outcomes.append((file.path, Unusable(logs[0].doubt) if logs[0].doubt and not resuming else logs))
        except TooMuch:
            raise
        except InputError as error:
            outcomes.append((file.path, error.with_traceback(None)))
    return outcomes, checksums


def _sorted_out(outcomes: _Outcomes) -> tuple[list[tuple[PurePosixPath, list[Log]]], dict[PurePosixPath, str]]:
    """The files that count, and why the others don't."""
    sent: dict[PurePosixPath, set[str]] = {}
    is_an_archive = False  # of a whole account, with hundreds of other files
    for path, outcome in outcomes:
        for log in [] if isinstance(outcome, InputError) else outcome:
            sent.setdefault(path.parent, set()).update(log.attachments - {path.name})
            is_an_archive |= log.format in (MESSENGER, SLACK)
    read, ignored = [], {}
    for path, outcome in outcomes:
        chats = (folder for folder in path.parents if folder in sent)
        if any(not sent[folder].isdisjoint(path.relative_to(folder).parts) for folder in chats):
            ignored[path] = "It is an attachment or a copy that came with a chat's export."
        elif isinstance(outcome, Unrecognised) and is_an_archive and path.suffix == ".json":
            ignored[path] = _NO_MESSAGES
        elif isinstance(outcome, InputError):
            if not isinstance(outcome, Unrecognised) or isinstance(outcome, Unusable):
                raise InputError(str(outcome) if f" {path}: " in str(outcome) else f"{path}: {outcome}") from outcome
            ignored[path] = str(outcome)
        elif outcome[0].format == SLACK_USERS or (is_an_archive and outcome[0].format == LOOSE_JSON):
            ignored[path] = _NO_MESSAGES
        else:
            read.append((path, outcome))
    return read, ignored


def _why_nothing(root: Path, logs: list[Log], skipped: Counter[str], ignored: dict[PurePosixPath, str]) -> str:
    nothing = f"There are no messages in {root}."
    if logs:
        held = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
        cause = f"nothing in it was typed: {held}" if held else "it is empty"
        return f"{nothing} It was read as {logs[0].format}, and {cause}. Export a chat that has text in it."
    if not ignored:
        return f"{nothing} It holds no files."
    path, why = max(ignored.items(), key=lambda entry: entry[0].suffix == ".html")
    return f"{nothing} {why}" if str(path) == root.name else f"{nothing} For example, {path}: {why}"
