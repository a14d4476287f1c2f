"""People's own text: apps' exports, tables and plain text, in a file, a folder or a zip.

`files` walks them, `formats` hands each to its reader, readers return `Log`s, and `merging` makes people of those.
"""

import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import msgspec

from fedkeys.corpora.corpus import Corpus
from fedkeys.corpora.exports.channels import SLACK, SLACK_USERS, resolve_slack_ids
from fedkeys.corpora.exports.files import TooMuch, Walk
from fedkeys.corpora.exports.formats import read_file
from fedkeys.corpora.exports.leaf import LEAF
from fedkeys.corpora.exports.log import Log, Unrecognised
from fedkeys.corpora.exports.merging import merge
from fedkeys.corpora.exports.messenger import MESSENGER
from fedkeys.corpora.exports.plain import PLAIN, name_people
from fedkeys.corpora.exports.records import LOOSE_JSON
from fedkeys.corpora.exports.table import Columns, NoTable
from fedkeys.errors import InputError

__all__ = ["Columns", "read_exports"]

_VERBATIM = {PLAIN, LEAF, LOOSE_JSON, "CSV", "TSV", "xlsx", "JSON", "JSON Lines"}


def read_exports(root: Path, columns: Columns, encoding: str | None = None, *, resuming: bool = False) -> Corpus:
    """Read every file at or under `root`, and gather each person's messages."""
    logs, errors, checksums = list[Log](), dict[PurePosixPath, InputError](), {}
    for file in Walk().files(root):
        try:
            found = read_file(file, columns, encoding)
            if found[0].doubt and not resuming:
                raise InputError(found[0].doubt)
        except TooMuch:
            raise
        except InputError as error:  # it waits, since the file may turn out to be an attachment
            errors[file.path] = error.with_traceback(None)
        else:
            logs += found
            checksums[file.path] = file.crc32()
    resolve_slack_ids(logs)
    ignored = _passed_over(logs, errors)
    logs = [log for log in logs if log.path not in ignored]
    name_people([log for log in logs if log.format == PLAIN])
    merged = merge(logs)
    skipped = sum((log.skipped for log in logs), Counter[str]())
    if not merged:
        raise InputError(f"There are no messages in {root}. {_why_nothing(root, logs, skipped, ignored)}")
    formats = {log.path: log.format for log in logs}
    filtered = {person: [each.safe for each in said if each.safe] for person, said in merged.items()}
    return Corpus(
        {person: said for person, said in filtered.items() if said},
        skipped=dict(skipped.most_common()),
        formats=dict(Counter(formats.values()).most_common()),
        ignored={str(path): why for path, why in ignored.items()},
        notes=[*dict.fromkeys(note for log in logs for note in log.notes), *_lookalikes(merged)],
        secrets=sum(each.text != each.safe for said in merged.values() for each in said),
        unfiltered={person: [each.text for each in said] for person, said in merged.items()},
        files_crc32=zlib.crc32(msgspec.json.encode([columns, encoding, *map(checksums.get, formats)])),
        is_verbatim=all(log.format in _VERBATIM and not log.is_guessed for log in logs),
    )


def _passed_over(logs: list[Log], errors: dict[PurePosixPath, InputError]) -> dict[PurePosixPath, str]:
    """Say why each file that doesn't count is left out. Raise the error of one that should have counted."""
    sent: dict[PurePosixPath, set[str]] = defaultdict(set)
    for log in logs:
        sent[log.path.parent] |= log.attachments - {log.path.name}
    formats = {log.path: log.format for log in logs}
    is_an_archive = not {MESSENGER, SLACK}.isdisjoint(formats.values())  # of a whole account, with hundreds of files
    ignored = {}
    for path in [*formats, *errors]:
        error = errors.get(path)
        is_other_json = formats.get(path) == LOOSE_JSON or (isinstance(error, NoTable) and path.suffix == ".json")
        if any(sent[folder].intersection(path.relative_to(folder).parts) for folder in path.parents):
            ignored[path] = "It is an attachment or a copy that came with a chat's export."
        elif formats.get(path) == SLACK_USERS or (is_an_archive and is_other_json):
            ignored[path] = "It is a part of an export that holds no messages."
        elif isinstance(error, Unrecognised):
            ignored[path] = str(error)
        elif error:
            raise InputError(str(error) if f" {path}: " in str(error) else f"{path}: {error}") from error
    return ignored


def _lookalikes(people: Iterable[str]) -> list[str]:
    """Point out names that may be one person's, typed in two ways."""
    spellings = defaultdict(list)
    for name in people:
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(repr(name))
    return [f"{' and '.join(names)} count as different people." for names in spellings.values() if len(names) > 1]


def _why_nothing(root: Path, logs: list[Log], skipped: Counter[str], ignored: dict[PurePosixPath, str]) -> str:
    if logs:
        held = ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
        return f"It was read as {logs[0].format}, and holds no typing: {held or 'it is empty'}."
    if not ignored:
        return "It holds no files."
    path = max(ignored, key=lambda path: path.suffix == ".html")
    return ignored[path] if str(path) == root.name else f"For example, {path}: {ignored[path]}"
