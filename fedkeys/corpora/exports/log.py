"""What every reader makes of a file."""

from collections import Counter
from dataclasses import dataclass, field

from fedkeys.corpora.exports import limits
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


class Unrecognised(InputError):
    """The file holds no messages. In a folder it is passed over, and counted."""


class Unusable(Unrecognised):
    """It may well hold messages, so it is an error even in a folder, unless it came with an app's export."""


@dataclass
class Log:
    """One conversation or table, as parallel lists."""

    format: str
    people: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    safe: list[str] = field(default_factory=list)
    """The texts without their secrets, once they are in order."""
    times: list[float] = field(default_factory=list)
    """In seconds. Empty if the file has none."""
    other_times: dict[str, list[float]] = field(default_factory=dict)
    """The times under each order of day, month and year that fits the file. Other files may settle which is meant."""
    thread: str | None = None
    """The app's id of the conversation."""
    path: str = ""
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

    def add(self, person: str, text: str, time: float | None = None) -> bool:
        """Add a message, or count it as skipped if it lacks text or a sender. Return whether it was added."""
        person, text = person.strip(), unix_lines(text).rstrip("\0").strip()
        if not (text and person):
            self.skipped[NO_SENDER if text else NO_TEXT] += 1
            return False
        if len(text) > limits.MESSAGE_CHARS:
            raise InputError(f"A message has {len(text):,} characters, and the limit is {limits.MESSAGE_CHARS:,}.")
        if len(person) > limits.NAME_CHARS:
            raise InputError(f"A name has {len(person):,} characters, and the limit is {limits.NAME_CHARS:,}.")
        self.people.append(person)
        self.texts.append(whole_characters(text))
        if time is not None:
            self.times.append(time)
        return True

    def add_in_turn(self, person: str, text: str, time: float | None) -> None:
        """Add a message. One that lacks its time stays beside the one before it."""
        self.add(person, text, time if time is not None else self.times[-1] if self.times else 0.0)

    def keep(self, indices: list[int]) -> None:
        """Keep only these messages, in this order."""
        self.people, self.texts = [self.people[at] for at in indices], [self.texts[at] for at in indices]
        self.safe = [self.safe[at] for at in indices] if self.safe else []
        self.times = [self.times[at] for at in indices] if self.times else []


def whole_characters(text: str) -> str:
    """Replace each half of an emoji that lacks its other half. JSON can spell one, and UTF-8 can't."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
