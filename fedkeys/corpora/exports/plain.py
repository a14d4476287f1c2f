"""Plain text: a file or a folder for each person, and a message on each line."""

import re
from itertools import takewhile
from pathlib import PurePosixPath

from fedkeys.corpora.exports.log import Log

PLAIN = "plain text"
_NOBODY = "?"
_NOT_A_NAME = re.compile(r"[\W\d_]*(?:messages?|msgs?|texts?|chats?|notes?|day|part|log|sms|data)?[\W\d_]*", re.I)
_STAMPED_WITH_A_SENDER = re.compile(r"\W{0,3}(?=.{0,40}\d[:.]\d\d\b)(?=.{0,12}\d).{10,45}?(?:\]| -) [^:]{1,60}: ")
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:\s?[AP]M)?"
_STAMP = (
    r"(?:\[[^\[\]]{0,30}\d:\d\d[^\[\]]{0,12}\]|(?:\d{1,4}[./-]\d\d?[./-]\d{1,4}|(?:\w{3,9} \d\d?,|\d\d? \w{3,9}) \d{4})"
    rf"[,T ]+(?:at )?{_CLOCK})"
)
# Other chats put a stamp before the sender or after, often on a line above the message.
_HEADING = re.compile(
    rf"{_STAMP}|[^\n]{{1,40}}(?:[,\]]| [—–-]) {_STAMP}(?:$|(?<=\]) )|(?:[A-Z]\S* ){{1,3}}(?:{_STAMP}| {_CLOCK})$"
    rf"|{_CLOCK}(?:\t| +<[^<>]+> )|\({_CLOCK}\) \S|\d\d:\d\d:\d\d\s"
)
_SENDER_ALONE = re.compile(r"<\S+> |(?:[A-Z]\S* ){0,2}[A-Z]\S*: ")


def read_plain(text: str) -> Log:
    """Read each line as a message, and doubt a chat, which would pass for one person's lines."""
    log = Log(PLAIN)
    for line in text.split("\n"):
        if line.strip():
            log.add(_NOBODY, line)
    top = [message.text for message in log.messages[:50]]
    headings = [line for line in top if _HEADING.match(line)]
    signed = [line for line in top if _STAMPED_WITH_A_SENDER.match(line)]
    senders = [found[0] for found in map(_SENDER_ALONE.match, top) if found]
    has_speakers = len(senders) > max(3, len(top) / 2) and 1 < len(set(senders)) < len(senders)
    if len(headings) >= max(2, len(top) / 5) or len(signed) > max(1, len(top) / 2) or has_speakers:
        log.doubt = (
            f"It looks like a chat, but lines that begin {(headings + signed + senders)[0][:24]!r} are in no known "
            "format. Save it as CSV, with the columns person and text."
        )
    return log


def name_people(logs: list[Log]) -> None:
    """Name each file's person, after the file or folder that lies just below the folders that all the files share."""
    levels = zip(*(log.path.parent.parts for log in logs), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    below = [log.path.parts[len(shared) :] for log in logs]
    one_persons_folder = shared and all(
        len(parts) == 1 and _NOT_A_NAME.fullmatch(PurePosixPath(parts[0]).stem) for parts in below
    )
    for log, parts in zip(logs, below, strict=True):
        own_name = parts[0] if len(parts) > 1 else log.path.stem
        log.rename({_NOBODY: shared[-1] if one_persons_folder else own_name})
