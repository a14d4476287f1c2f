"""Rows under a header, whether they came from CSV, a workbook or JSON."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from fedkeys.corpora.exports.log import Log
from fedkeys.corpora.exports.times import readings
from fedkeys.errors import InputError, named

HEADER_WITHIN_ROWS = 50
Row = Sequence[str]

_IDS = "userid senderid authorid personid speakerid fromid participantid"
# The usual names, in ranks. The best rank that a table has decides, and two columns in it are an ambiguity.
_PERSON = (
    "person sender author speaker from user username sendername authorname speakername fromname fromuser sentby "
    "screenname displayname personname nickname nick handle who participant writer character player "
    "absender autor auteur autore expéditeur remitente remetente mittente afzender usuario utilisateur benutzer",
    "name fullname contact contactname member owner nom nombre nome naam",
    f"{_IDS} clientid uid client device deviceid phone role",
)
_TEXT = (
    "text message msg body content contents messagetext messagebody messagecontent textcontent fulltext messages "
    "utterance nachricht texte texto testo mensaje mensagem messaggio bericht tekst",
    "tweet tweettext comment commenttext post sentence line dialogue dialog playerline chat sms transcript",
)
_MOMENT = (
    "timestamp datetime timestampms createdat createdutc created sentat ts unixtime datesent sent when zeitstempel"
)
_DATE, _CLOCK = "date day datum fecha", "time zeit uhrzeit heure hora"


class NoTable(InputError):
    """It lacks the columns or the shape of a table of messages."""


def plain_name(cell: str) -> str:
    """Drop a column name's case, punctuation and remark: `Time (UTC)` is `time`."""
    return re.sub(r"\(.*\)|[\W_]+", "", cell[:100]).casefold()


def columns_named(header: Row, names: str) -> list[int]:
    """Find the columns that have one of these names, which spaces separate."""
    usual = names.split()
    return [at for at, cell in enumerate(header) if plain_name(cell) in usual]


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any."""

    person: str | None = None
    text: str | None = None

    def candidates(self, header: Row) -> tuple[list[int], list[int]]:
        """Find the columns that could hold the person, and those that could hold the text."""
        person, text = _matching(header, self.person, _PERSON), _matching(header, self.text, _TEXT)
        return (
            person if self.person else [at for at in person if at not in text],
            text if self.text else [at for at in text if at not in person],
        )

    def fit(self, header: Row) -> bool:
        """Tell whether a row could be the header."""
        return all(self.candidates(header))


def read_table(format: str, rows: Iterable[Row], columns: Columns) -> Log:
    """Find the header, and read the messages below it with their times."""
    filled = (row for row in rows if any(map(str.strip, row)))
    top = list(islice(filled, HEADER_WITHIN_ROWS))
    start = next((at for at, row in enumerate(top) if columns.fit(row)), None)
    if start is None:
        raise NoTable(_no_header(top, columns))
    header = top[start]
    people, texts = columns.candidates(header)
    person, text = _only(header, people, "person"), _only(header, texts, "text")
    when = [at for at in _time_columns(header) if at not in (person, text)]
    log, stamps = Log(format), []
    ids = [] if columns.person else [at for at in columns_named(header, _IDS)[:1] if at != person]
    owners: dict[str, str] = {}
    log.notes.append(f"People are from the column {header[person].strip()!r}, and text from {header[text].strip()!r}.")
    for row in chain(top[start + 1 :], filled):
        cells = row if len(row) >= len(header) else [*row, *[""] * len(header)]
        if row == header:
            log.skipped["header repeated"] += 1
        elif log.add(cells[person], cells[text]):
            if when:
                stamps.append(" ".join(cells[at].strip() for at in when))
            name, owner = cells[person].strip(), cells[ids[0]].strip() if ids else ""
            if owner and owners.setdefault(name, owner) != owner:
                raise InputError(
                    f"{name!r} has more than one {header[ids[0]]!r}, so may be several people. "
                    f"Choose that column or {header[person]!r} with {named('person_column')}."
                )
    set_times(log, stamps)
    return log


def _matching(header: Row, given: str | None, ranks: Sequence[str]) -> list[int]:
    if given is None:
        return next((found for names in ranks if (found := columns_named(header, names))), [])
    exact = [at for at, cell in enumerate(header) if cell.strip() == given.strip()]
    return exact or columns_named(header, plain_name(given))


def _only(header: Row, found: list[int], role: str) -> int:
    if len(found) > 1:
        names = [header[at].strip() for at in found]
        way_out = (
            f"Choose one with {named(role + '_column')}." if len(set(names)) == len(names) else "Rename all but one."
        )
        raise InputError(f"The {role} could be in the column {' or '.join(map(repr, names))}. {way_out}")
    return found[0]


def _no_header(top: list[Row], columns: Columns) -> str:
    if not top:
        return "It is empty."
    header = max(top, key=lambda row: (any(columns.candidates(row)), sum(map(bool, row))))
    roles = zip(("person", "text"), (columns.person, columns.text), columns.candidates(header), strict=True)
    missing = {role: given for role, given, found in roles if not found}
    lacks = " or ".join(f"called {given!r}" if given else f"for the {role}" for role, given in missing.items())
    names = ", ".join(repr(cell[:30]) for cell in header[:20] if cell)
    flags = " and ".join(named(f"{role}_column") for role in missing)
    return f"There is no column {lacks} among {names}. Name it with {flags}, or add a row of column names."


def _time_columns(header: Row) -> list[int]:
    return columns_named(header, _MOMENT)[:1] or columns_named(header, _DATE)[:1] + columns_named(header, _CLOCK)[:1]


def set_times(log: Log, stamps: list[str]) -> None:
    """Give each message its time, under the order of day and month that the stamps show."""
    if not any(stamps):
        return
    # A workbook's date is a moment at midnight, even where the next column holds the time.
    found = readings([stamp.replace(" 00:00:00 ", " ") for stamp in stamps])
    unread = [stamp for stamp, time in zip(stamps, found[0], strict=True) if time is None]
    if len(unread) > len(stamps) / 2:
        log.notes.append(f"Times such as {unread[0][:40]!r} aren't dates, so the rows keep their order.")
        return
    if unread:
        log.notes.append(f"Rows with a time such as {unread[0][:40]!r} stay beside the row above.")
    orders = [_filled(times) for times in found]
    in_sequence = [times for times in orders if sorted(times) in (times, times[::-1])]
    sortings = {tuple(sorted(range(len(times)), key=times.__getitem__)) for times in orders}
    if not in_sequence and len(sortings) > 1:
        example = next(stamp for stamp, *times in zip(stamps, *orders, strict=True) if len(set(times)) > 1)
        raise InputError(f"Dates such as {example!r} may have the day or the month first. Save them as YYYY-MM-DD.")
    times = next((times for times in in_sequence if times[0] <= times[-1]), (in_sequence or orders)[0])
    for message, time in zip(log.messages, times, strict=True):
        message.time = time
    if in_sequence and times[0] > times[-1]:  # then the rows that share a time are newest first too
        log.messages.reverse()


def _filled(times: list[float | None]) -> list[float]:
    last = next(time for time in times if time is not None)
    return [last := last if time is None else time for time in times]
