"""Keystroke savings: a typist who takes a word as soon as it shows, in its exact case."""

from collections.abc import Callable, Iterable

import msgspec

from fedkeys.device_sim.keyboard.predictor import Predictor
from fedkeys.models.inference import OnnxModel
from fedkeys.models.words import WORD

Suggest = Callable[[str], list[str]]


class Effort(msgspec.Struct, frozen=True):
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
    """Taking a word costs one key, and types a following space too. None is a keyboard that is always right."""
    keys = len(message)
    for word in WORD.finditer(message):
        for typed in range(word.start(), word.end()):
            if suggest is None or word[0] in suggest(message[:typed]):
                keys -= word.end() - typed - 1 + message.startswith(" ", word.end())
                break
    return Effort(len(message), keys)


def type_all(messages: Iterable[str], suggest: Suggest | None, learn: Callable[[str], object] | None = None) -> Effort:
    total = Effort()
    for message in messages:
        total += type_message(message, suggest)
        if learn:
            learn(message)
    return total


def type_with_keyboard(model: OnnxModel, person: Person) -> tuple[Effort, Effort]:
    """Without and with personal learning, which sees each message only after it was typed."""
    shared, personal = Predictor(model), Predictor(model)
    personal.search = shared.search  # the same searches, done once
    personal.learn(*person.history)
    without, with_learning = Effort(), Effort()
    for message in person.messages:
        without += type_message(message, shared.suggest)
        with_learning += type_all([message], personal.suggest, personal.learn)
    return without, with_learning
