"""Turn generated lines into messages: drop the bad ones, and vary the rest as people's typing varies."""

import random
import re
import string
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedkeys.keyboard.obscenity import is_obscene

# The chance of each variation.
JOINED = 0.15
LOWER_CASE = 0.15
CAPITALISED = 0.2
FULL_STOP = 0.1
NO_APOSTROPHES = 0.08
CURLY_APOSTROPHES = 0.02
SLIP = 0.05
EMOJI = 0.01

_WORD = re.compile(r"[a-z]+(?:'[a-z]+)*")
_NOT_CHAT = re.compile(r"^[^A-Za-z0-9:;]|^\w+ ?: |https?:|www\.|\S{25}|(.{2,}?)\1{3}")
"""A stray mark, a speaker's name, a link, or a loop."""
_STOCK_PHRASE = 15
"""A line this short, such as "Me too!", is rightly said again and again."""


class Line(NamedTuple):
    text: str
    letters: NDArray[np.uint8]
    """In capitals, as [letter, version]."""

    @classmethod
    def of(cls, row: str) -> "Line":
        """Read a row that generate.py wrote."""
        versions = row.split("\t")
        letters = np.frombuffer(re.sub("[^A-Za-z]", "", row).upper().encode(), np.uint8)
        return cls(" ".join(versions[0].split()), letters.reshape(len(versions), -1).T)


def cleaned(lines: Iterable[Line]) -> Iterator[Line]:
    """Keep the lines that are chat and not obscene, and the long ones only once."""
    seen = set()
    for line in lines:
        if line.text and line.text not in seen and not _NOT_CHAT.search(line.text):
            if len(line.text) > _STOCK_PHRASE:
                seen.add(line.text)
            if not any(map(is_obscene, _WORD.findall(line.text.lower()))):
                yield line


def varied(lines: Iterable[str], rng: random.Random) -> Iterator[str]:
    """Make messages of one line or more, since the language model's lines are tidier than people's.

    No letter is added or lost, so each keeps its place in `Line.letters`.
    """
    messages: list[str] = []
    for line in lines:
        if rng.random() < CAPITALISED:
            line = re.sub(r"\bi\b", "I", line[0].upper() + line[1:])
        if messages and rng.random() < JOINED:
            messages[-1] += (" " if messages[-1][-1] in string.punctuation else ". ") + line
        else:
            messages.append(line)
    return (_typed(message, rng) for message in messages)


def _typed(message: str, rng: random.Random) -> str:
    if rng.random() < LOWER_CASE:
        message = message.lower()
    if rng.random() < FULL_STOP and message[-1].isalpha():
        message += "."
    if rng.random() < NO_APOSTROPHES:
        message = message.replace("'", "")
    if rng.random() < CURLY_APOSTROPHES:
        message = message.replace("'", "’")
    if rng.random() < SLIP:  # any key at all, so that the network takes none for impossible
        at = rng.randrange(len(message))
        if message[at] in string.ascii_letters and rng.random() < 0.5:
            message = message[:at] + rng.choice(string.ascii_lowercase) + message[at + 1 :]
        else:
            message = message[:at] + rng.choice(string.digits + string.punctuation) + message[at:]
    if rng.random() < EMOJI:
        message += " " + chr(rng.randint(ord("😀"), ord("🙏")))
    return message
