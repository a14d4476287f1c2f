"""What a script puts in place of the built-in parts, checked so that a mistake in one is named."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fedkeys.algorithms import runs_on_any_phone
from fedkeys.algorithms.interface import Algorithm
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.fleet.availability import Availability, Session
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.errors import InputError
from fedkeys.models.symbols import to_bytes
from fedkeys.tasks.interface import Task


class Messages(NamedTuple):
    """One phone's text, oldest first."""

    training: list[str]
    held_out: list[str]


Texts = Iterable[Iterable[str] | Messages] | Mapping[Any, Iterable[str] | Messages]
NextSession = Callable[[int, float], tuple[float, float] | None]


@dataclass(frozen=True)
class Parts:
    """What a script or an experiment gives beside the settings. `simulate` says what each one is."""

    texts: list[PhoneText] | None = None
    availability: Availability | None = None
    hardware: Callable[[int], Hardware] | None = None
    network: ModelSpec | None = None
    task: Task | None = None
    algorithm: Algorithm | None = None
    laid_over: Algorithm = field(default_factory=Algorithm)
    """Single parts, which take the place of the algorithm's."""

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Check a script's keywords, and sort them."""
        given: dict[str, Any] = {name: part for name, part in keywords.items() if part is not None}
        for name, part in given.items():
            kind, expected = _KINDS.get(name, (Callable, "a function"))
            if not isinstance(part, kind):
                raise InputError(f"{name} takes {expected}, not {part!r}. Built-in choices go in the Config.")
        single = {name: given.pop(name) for name in SINGLE_PARTS if name in given}
        given |= {name: _CHECKS[name](part) for name, part in given.items() if name in _CHECKS}
        return cls(**given, laid_over=Algorithm(**single))

    @property
    def names(self) -> tuple[str, ...]:
        """The keywords of the parts that are replaced."""
        whole = [name for name, part in vars(self).items() if part is not None and name != "laid_over"]
        return tuple(sorted([*whole, *self.laid_over.parts()]))

    @property
    def on_phones(self) -> Algorithm | Task | None:
        """Give the script's task or algorithm, if workers need any of it."""
        algorithm = replace(self.algorithm or Algorithm(), **self.laid_over.parts())
        if algorithm.personal_model or not runs_on_any_phone(algorithm):
            return algorithm
        return self.task


_KINDS: dict[str, tuple[Any, str]] = {
    "texts": (Iterable, "a list"),
    "task": (Task, "a fedkeys.Task"),
    "algorithm": (Algorithm, "a fedkeys.Algorithm"),
}
SINGLE_PARTS = ("loss", "selection", "local_work", "weighting", "aggregate", "server_step", "server_lr")
KEYWORDS = ("texts", "availability", "hardware", "network", "task", "algorithm", *SINGLE_PARTS)


def _checked_network(network: Any) -> ModelSpec:
    from fedkeys.device_sim.training.own_model_spec import OwnModelSpec  # only this part needs torch here

    return OwnModelSpec(network)


def _checked_texts(texts: Texts) -> list[PhoneText]:
    phones = []
    for number, text in enumerate(texts.values() if isinstance(texts, Mapping) else texts):
        if isinstance(text, Messages):
            if not all(isinstance(part, list | tuple) and all(isinstance(m, str) for m in part) for part in text):
                raise InputError(f"Messages holds two lists of strings, and phone {number}'s doesn't.")
            phones.append(PhoneText(list(map(to_bytes, text.training)), list(map(to_bytes, text.held_out))))
            continue
        messages = [] if isinstance(text, str) else list(text)
        if len(messages) < 2 or not all(isinstance(message, str) for message in messages):
            raise InputError(
                f"texts must hold a list of two strings or more for each phone, and phone {number}'s isn't."
            )
        phones.append(PhoneText.split([to_bytes(message) for message in messages]))
    if not phones:
        raise InputError("texts is empty.")
    return phones


def _checked_hardware(hardware: Callable[[int], Hardware]) -> Callable[[int], Hardware]:
    def checked(phone: int) -> Hardware:
        given = hardware(phone)
        if not (isinstance(given, Hardware) and min(given[:3]) > 0 and all(0 <= each < math.inf for each in given)):
            raise InputError(f"hardware({phone}) gave {given!r}, not a Hardware with finite speeds above 0.")
        return Hardware(*map(float, given))

    return checked


@dataclass(frozen=True)
class _OwnAvailability:
    function: NextSession

    def next_session(self, phone: int, after: float) -> Session | None:
        given = self.function(phone, after)
        if given is None:
            return None
        # A session that is already over would hold the clock still for ever.
        if np.shape(given) != (2,) or not (given[0] < given[1] and after < given[1]):
            raise InputError(
                f"availability({phone}, {after!r}) gave {given!r}, not None or a (start, end) that ends after both."
            )
        return Session(*map(float, given))


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "texts": _checked_texts,
    "availability": _OwnAvailability,
    "hardware": _checked_hardware,
    "network": _checked_network,
}
