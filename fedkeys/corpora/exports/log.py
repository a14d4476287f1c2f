"""What every reader makes of a file."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath

import msgspec

from fedkeys.corpora.exports.decoding import unix_lines
from fedkeys.errors import InputError

# Why a row is nobody's typing.
SYSTEM = "system line"
MEDIA = "media or attachment"
CALL = "call"
POLL = "poll or event"
LOCATION = "location"
DELETED = "deleted"
FORWARDED = "forwarded"
REACTION = "reaction"
BOT = "written by a bot"
NO_TEXT = "no text"
NO_SENDER = "no sender"
REPEATED = "already in another file"

LONGEST_MESSAGE = 100_000


class Unrecognised(InputError):
    """The file holds no messages. In a folder it is passed over, and counted."""


class Message(msgspec.Struct, gc=False):
    person: str
    text: str
    time: float
    """In seconds, or 0 if the file has none."""
    safe: str = ""
    """The text without its secrets."""


@dataclass(eq=False)
class Log:
    """One conversation or table."""

    format: str
    messages: list[Message] = field(default_factory=list)
    thread: str | None = None
    """The app's id of the conversation."""
    path: PurePosixPath = field(default_factory=PurePosixPath)
    is_guessed: bool = False
    """Whether its file's encoding is a guess."""
    doubt: str = ""
    """Why a new run should refuse the file. A run that was begun on it goes on."""
    exporter: str | None = None
    """The word, such as "You", that stands in place of the name of whoever exported the file."""
    accounts: dict[str, str] = field(default_factory=dict)
    """The names of those people who are given by an id."""
    attachments: set[str] = field(default_factory=set)
    """Names of files that were sent, and so are nobody's typing even if they hold text."""
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    """What had to be worked out, for the user to check."""

    def add(self, person: str, text: str, time: float | None = None, why_not: str | None = None) -> bool:
        """Add a message, or count why it is skipped. One that lacks its time stays beside the one before it."""
        person, text = person.rstrip("\0").strip(), unix_lines(text).rstrip("\0").strip()
        if why_not or not (text and person):
            self.skipped[why_not or (NO_SENDER if text else NO_TEXT)] += 1
            return False
        if len(text) > LONGEST_MESSAGE:
            raise InputError(f"A message has {len(text):,} characters, and the limit is {LONGEST_MESSAGE:,}.")
        if time is None:
            time = self.messages[-1].time if self.messages else 0.0
        self.messages.append(Message(person, whole_characters(text), time))
        return True

    def people(self) -> set[str]:
        return {message.person for message in self.messages}

    def rename(self, names: dict[str, str]) -> None:
        for message in self.messages:
            message.person = names.get(message.person, message.person)

    def drop_repeats(self, repeats: list[Message]) -> None:
        ids = set(map(id, repeats))
        self.messages = [message for message in self.messages if id(message) not in ids]
        self.skipped += Counter({REPEATED: len(ids)})


def whole_characters(text: str) -> str:
    """Replace each half of an emoji that lacks its other half. JSON can spell one, and UTF-8 can't."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
