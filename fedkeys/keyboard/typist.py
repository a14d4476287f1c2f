"""Keystroke savings: a typist who takes a word as soon as it shows, in its exact case."""

from collections.abc import Callable, Iterable

import msgspec

from fedkeys.models.words import WORD

Suggest = Callable[[str], list[str]]


class Effort(msgspec.Struct, frozen=True):
    """The characters of some text, and the keys that it took to type them."""

    chars: int = 0
    keys: int = 0

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(self.chars + other.chars, self.keys + other.keys)

    @property
    def savings(self) -> float | None:
        return 1 - self.keys / self.chars if self.chars else None


class Person(msgspec.Struct, frozen=True):
    history: list[str]
    """What they typed before, which a personal model may learn."""
    messages: list[str]


def type_message(message: str, suggest: Suggest | None) -> Effort:
    """Count the keys that a message takes. None is a keyboard that is always right.

    Taking a word costs one key, and types a following space too.
    """
    keys = len(message)
    for word in WORD.finditer(message):
        for typed in range(word.start(), word.end()):
            if suggest is None or word[0] in suggest(message[:typed]):
                keys -= word.end() - typed - 1 + message.startswith(" ", word.end())
                break
    return Effort(len(message), keys)


def type_all(messages: Iterable[str], suggest: Suggest | None, learn: Callable[[str], object] | None = None) -> Effort:
    """Count the keys that messages take. Each is learned only after it was typed."""
    total = Effort()
    for message in messages:
        total += type_message(message, suggest)
        if learn:
            learn(message)
    return total
