"""WhatsApp's exported chat, from Android or an iPhone.

    31/12/23, 23:59 - Ann: a message          [31/12/23, 23:59:30] Ann: a message
    and its second line                       and its second line

Nothing is escaped, so a line that looks like a new entry may be part of a message. The rest of the file decides.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

from fedkeys.corpora.exports.log import SYSTEM, Log
from fedkeys.corpora.exports.times import DAY
from fedkeys.corpora.exports.whatsapp.notices import PLAIN_NAME, Notices, unmarked_events
from fedkeys.corpora.exports.whatsapp.phrases import ENCRYPTION, GROUP_EVENT, YOU, folded
from fedkeys.corpora.exports.whatsapp.stamps import MARKS, Stamp, stamp_of, times_of
from fedkeys.errors import InputError

WHATSAPP = "WhatsApp"
_SENDER = re.compile(rf"(.{{1,200}}?):(?:[ \xa0]|(?=[{MARKS}])|$)")
_QUOTE = re.compile(r"""["“”„«»「」]|(?<!\w)['‘‚]|['’](?!\w)""")
_TOP_LINES = 12
_CLAUSE_WORDS = 3


@dataclass(slots=True)
class _Entry:
    line: int
    stamp: Stamp
    sender: str | None
    text_from: int


def is_whatsapp(text: str) -> bool:
    """Tell whether text opens with an entry, or after a few lines of heading is mostly entries."""
    lines = [line for line in re.split(r"[\r\n]+", text[:20_000]) if line.strip()][:_TOP_LINES]
    entries = _entries(lines)
    if entries and entries[0].line == 1 and ENCRYPTION.match(folded(lines[0])):
        return True
    if entries and entries[0].line == 0:
        if entries[0].stamp.frame.bracket and not any(entry.sender for entry in entries):
            return len(entries) == len(lines)  # or else each is a heading above a message, as other apps write
        return len(entries) > 1 or len(lines) == 1 or entries[0].sender is not None
    return sum(entry.sender is not None for entry in entries) >= max(2, len(lines) / 2)


def read_whatsapp(text: str) -> Log:
    """Read a chat, and keep what its members typed."""
    lines = re.sub(r"\r(?![\r\n])", "\n", text).split("\n")
    if len(lines) > 2 and all(line.endswith((" ", " \r")) for line in lines if line.strip()):  # an editor's padding
        lines = [line.rstrip(" \r") + "\r" * line.endswith("\r") for line in lines]
    candidates = _entries(lines)
    _unname_events(candidates)
    times = times_of([entry.stamp for entry in candidates])
    if times.count(None) > max(1, len(times) / 3) or times.count(None) == len(times):
        example = lines[candidates[times.index(None)].line][:24]
        raise InputError(f"It looks like a chat, but dates such as {example!r} fit no order of day, month and year.")
    real = _real_entries(candidates, times, lines)
    entries = [candidates[at] for at in real]
    ends = [entry.line for entry in entries[1:]] + [len(lines)]
    bodies = [
        "\n".join(lines[entry.line : end])[entry.text_from :].replace("\r", "")
        for entry, end in zip(entries, ends, strict=False)
    ]
    _join_names_with_colons(entries, bodies)
    log = Log(WHATSAPP)
    frame = candidates[0].stamp.frame
    notices = Notices(text, bodies, iphone=frame.bracket or frame.colon)
    is_unmarked = (frame.bracket or frame.colon) and not notices.marked
    events = unmarked_events([entry.sender for entry in entries], bodies) if is_unmarked else set()
    for number, (at, entry, body) in enumerate(zip(real, entries, bodies, strict=True)):
        if entry.sender is None or number in events:
            log.skipped[SYSTEM] += 1
            continue
        typed, why_not = notices.typed(body, line_is_marked=lines[entry.line][0] in MARKS)
        log.add(entry.sender, typed, times[at], None if typed else why_not)
    if heading := sum(1 for line in lines[: entries[0].line if entries else None] if line.strip()):
        log.skipped["line before the first entry"] = heading
    if inside := sum(bool(stamp_of(line)) for body in bodies if "\n" in body for line in body.split("\n")[1:]):
        log.notes.append(f"Lines that begin with a date, but were read as part of the message above: {inside:,}.")
    log.attachments = notices.attachments
    log.exporter = next((word for word in (YOU if is_unmarked else YOU[:1]) if word in log.people()), None)
    return log


def _entries(lines: list[str]) -> list[_Entry]:
    """Lines that are framed as the first such line is."""
    entries: list[_Entry] = []
    for at, line in enumerate(lines):
        if (stamp := stamp_of(line)) and (not entries or stamp.frame == entries[0].stamp.frame):
            found = _SENDER.match(line.rstrip("\r"), stamp.length)
            name = _name(found[1]) if found else None
            # The newer layout opens a system line with a dash, and such a line may hold a colon.
            is_dashed = name and stamp.frame.bracket and name.startswith(("- ", "– "))
            if found and name and not is_dashed and not _is_a_sentence(name, line[found.end() :]):
                entries.append(_Entry(at, stamp, name, found.end()))
            else:
                entries.append(_Entry(at, stamp, None, stamp.length))
    return entries


@lru_cache(maxsize=4096)
def _name(written: str) -> str:
    return written.translate(PLAIN_NAME).strip()


def _is_a_sentence(name: str, rest: str) -> bool:
    """A system line has no sender, but may have a colon: Ann changed the subject from "A" to "B: C"."""
    if name.count(" ") < 2 and name.isascii():
        return False
    inside_quotes = len(_QUOTE.findall(name)) % 2 == 1 and _QUOTE.search(rest) is not None
    return (inside_quotes and not name.endswith(("'", "’"))) or GROUP_EVENT.search(name) is not None


def _unname_events(entries: list[_Entry]) -> None:
    """In any language, a rare "sender" that is a member's name and then a clause is a system line with a colon."""
    senders = Counter(entry.sender for entry in entries if entry.sender)
    events = set()
    for sender, count in senders.items():
        words = sender.split()
        cuts = range(1, len(words) - _CLAUSE_WORDS + 1) if count <= 2 and words[-1].islower() else ()
        if any(" ".join(words[:cut]) in senders and words[cut].islower() for cut in cuts):
            events.add(sender)
    for entry in entries:
        if entry.sender in events:
            entry.sender = None


def _real_entries(entries: list[_Entry], times: list[float | None], lines: list[str]) -> list[int]:
    """The others are dates that somebody typed, or entries that somebody pasted, inside a message."""
    usual_style = Counter(entry.stamp.style for entry in entries).most_common(1)[0][0]
    senders = Counter(entry.sender for entry in entries)
    # An iPhone ends an entry with CR LF, and the lines within one with LF alone.
    ends_are_marked = sum(lines[entry.line - 1].endswith("\r") for entry in entries) >= len(entries) / 3
    real: list[int] = []
    latest = None
    for at, (entry, time) in enumerate(zip(entries, times, strict=True)):
        if time is None:
            continue
        if latest is not None and entries[real[-1]].sender:
            following = times[at + 1] if at + 1 < len(times) else None
            is_stranger = entry.sender is None or senders[entry.sender] == 1
            is_odd = entry.stamp.style != usual_style
            is_inside = ends_are_marked and not lines[entry.line - 1].endswith("\r")
            if following is None:
                is_astray = time < latest - DAY and entry.sender is None
            else:
                is_astray = latest <= following and not latest - DAY <= time <= following + DAY
            if (time < latest and (is_odd or is_inside)) or (is_stranger and (is_odd or is_astray)):
                continue
        real.append(at)
        latest = time if entry.sender else latest
    return real


def _join_names_with_colons(entries: list[_Entry], bodies: list[str]) -> None:
    """If all of many messages from "Work" begin "Bob: ", the contact is called "Work: Bob"."""
    by_sender = defaultdict(list)
    for at, entry in enumerate(entries):
        by_sender[entry.sender].append(at)
    for sender, own in by_sender.items():
        rest, colon, _ = bodies[own[0]].partition(": ")
        is_a_name = sender and colon and len(own) >= 3 and len(rest) < 30 and "\n" not in rest and rest.istitle()
        if is_a_name and all(bodies[at].startswith(rest + colon) for at in own):
            for at in own:
                entries[at].sender, bodies[at] = f"{sender}: {_name(rest)}", bodies[at][len(rest + colon) :]
