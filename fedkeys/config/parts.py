"""A researcher's own parts, checked so that a mistake in one is named, and not blamed on the phones."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fedkeys.algorithms import runs_on_any_phone
from fedkeys.algorithms.interface import (
    Aggregate,
    Algorithm,
    Candidate,
    Contribution,
    RoundResult,
    Selection,
    ServerStep,
    Update,
    Weighting,
)
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Tensors, shapes_in
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.fleet.availability import Availability, Session
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.errors import Diverged, InputError
from fedkeys.models.symbols import to_bytes
from fedkeys.models.weights import Shapes, Weights, shapes_of, size_of

# Reports are summed in fixed point, where a lighter one would be mostly rounding.
_LIGHTEST = 0.01


class Messages(NamedTuple):
    """One phone's text, oldest first."""

    training: list[str]
    held_out: list[str]


Texts = Iterable[Iterable[str] | Messages] | Mapping[Any, Iterable[str] | Messages]
VaryWork = Callable[[int, LocalWork], LocalWork]
NextSession = Callable[[int, float], tuple[float, float] | None]


@dataclass(frozen=True)
class Parts:
    """What a script or an experiment puts in place of the built-in parts. `simulate` says what each one is."""

    texts: list[PhoneText] | None = None
    availability: Availability | None = None
    hardware: Callable[[int], Hardware] | None = None
    network: ModelSpec | None = None
    selection: Selection | None = None
    local_work: VaryWork | None = None
    weighting: Weighting | None = None
    server_step: ServerStep | None = None
    server_lr: Callable[[int], float] | None = None
    aggregate: Aggregate | None = None
    algorithm: Algorithm | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Name the parts that are replaced."""
        return tuple(sorted(name for name, part in vars(self).items() if part is not None))

    @property
    def phone_algorithm(self) -> Algorithm | None:
        """Give the script's algorithm, if workers need any of it."""
        algorithm = self.algorithm
        return algorithm if algorithm and (algorithm.personal_model or not runs_on_any_phone(algorithm)) else None

    def completed_by(self, algorithm: Algorithm) -> "Parts":
        """Add the parts that an algorithm brings for the server, unless they are replaced already."""
        names = (name for name in ("selection", "weighting", "aggregate", "server_step") if not getattr(self, name))
        return replace(self, **{name: checked_part(name, getattr(algorithm, name)) for name in names})


def checked_part(name: str, part: object) -> Any:
    """Wrap the part of this name, so that whatever it returns is checked."""
    if not (part is None or name in ("texts", "algorithm") or callable(part)):
        raise InputError(f"{name} takes a function, not {part!r}. Built-in choices go in the Config.")
    return _CHECKS[name](part) if part is not None and name in _CHECKS else part


def _checked_selection(selection: Selection) -> Selection:
    def checked(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
        given: Any = selection(list(candidates), count, rng)
        chosen = list(given) if isinstance(given, Iterable) else [given]
        if not (all(isinstance(each, Candidate) for each in chosen) and set(chosen) <= set(candidates)):
            raise InputError("selection must return a list of the candidates that it was given, not names or numbers.")
        return chosen

    return checked


def _checked_work(local_work: VaryWork) -> VaryWork:
    def checked(number: int, work: LocalWork) -> LocalWork:
        plain = msgspec.to_builtins(local_work(number, work), enc_hook=lambda numpy_scalar: numpy_scalar.item())
        try:
            return msgspec.convert(plain, LocalWork)
        except msgspec.ValidationError as error:
            raise InputError(f"In round {number}, local_work gave work that no phone would accept: {error}.") from None

    return checked


def _checked_weighting(weighting: Weighting) -> Weighting:
    def checked(contribution: Contribution) -> float:
        weight = float(weighting(contribution))
        if not (weight == 0 or _LIGHTEST <= weight <= limits.REPORT_WEIGHT):
            raise InputError(
                f"weighting gave {weight:g}, and a weight must be 0, or from {_LIGHTEST} to {limits.REPORT_WEIGHT:,}. "
                "Only their ratios matter, so scale them all."
            )
        return weight

    return checked


def _checked_step(server_step: ServerStep) -> ServerStep:
    def checked(change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        given: Any = server_step(change, memory, step)
        if not (isinstance(given, tuple) and len(given) == 2 and all(isinstance(each, Mapping) for each in given)):
            raise InputError("server_step must return two dictionaries of arrays: the direction, and its memory.")
        for name, tensor in change.items():
            if name not in given[0] or np.shape(given[0][name]) != tensor.shape:
                raise InputError(f"server_step gave no direction of shape {tensor.shape} for {name}.")
        if not all(isinstance(key, str) and isinstance(value, Real | np.ndarray) for key, value in given[1].items()):
            raise InputError("Checkpoints store server_step's memory, so it must map strings to arrays or numbers.")
        return given[0], given[1]

    return checked


def _checked_network(network: Any) -> ModelSpec:
    from fedkeys.device_sim.training.own_model_spec import OwnModelSpec  # only this part needs torch here

    return OwnModelSpec(network)


def _checked_algorithm(algorithm: Any) -> Algorithm:
    if not isinstance(algorithm, Algorithm):
        raise InputError(f"algorithm takes a fedkeys.Algorithm, not {algorithm!r}. Names go in the Config.")
    return algorithm


def _checked_aggregate(aggregate: Aggregate) -> Aggregate:
    def checked(updates: Sequence[Update]) -> Weights:
        shapes = shapes_of(updates[0].change)
        given: Any = aggregate(updates)
        for name, shape in shapes.items():
            if not (isinstance(given, Mapping) and name in given and np.shape(given[name]) == shape):
                raise InputError(f"aggregate must return a dictionary of arrays, and gave no {name} of shape {shape}.")
        change = {name: np.asarray(given[name], np.float32) for name in shapes}
        if not all(np.isfinite(tensor).all() for tensor in change.values()):
            raise Diverged("aggregate gave a change that isn't finite, so it was not applied.")
        return change

    return checked


def checked_broadcast(broadcast: Callable[[RoundResult], Weights]) -> Callable[[RoundResult], Weights]:
    """Wrap an algorithm's broadcast, so that it gives float32 arrays that phones would take."""

    def checked(result: RoundResult) -> Weights:
        given: Any = broadcast(result)
        if not (isinstance(given, Mapping) and all(isinstance(each, Real | np.ndarray) for each in given.values())):
            raise InputError("broadcast must return a dictionary from names to numpy arrays or numbers.")
        arrays = {name: np.array(value, np.float32) for name, value in given.items()}
        checked_shapes("broadcast", shapes_of(arrays), beside=shapes_of(result.model))
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise Diverged("broadcast gave arrays that aren't finite, so they were not sent.")
        return arrays

    return checked


def checked_shapes(part: str, given: Any, beside: Shapes) -> Shapes:
    """Check the shapes of arrays that are to travel beside a model."""
    try:
        listed = [{"name": name, "shape": list(map(operator.index, shape))} for name, shape in given.items()]
        shapes = shapes_in(msgspec.convert(listed, Tensors))
    except (msgspec.ValidationError, TypeError, AttributeError) as error:
        raise InputError(f"{part} gave names or shapes that can't be sent: {error}.") from None
    if (size := size_of(shapes) + size_of(beside)) > limits.MODEL_WEIGHTS:
        raise InputError(f"With {part}, {size:,} numbers would travel at once. The most is {limits.MODEL_WEIGHTS:,}.")
    return shapes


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


_CHECKS: dict[str, Callable[[Any], object]] = {
    "algorithm": _checked_algorithm,
    "aggregate": _checked_aggregate,
    "texts": _checked_texts,
    "availability": _OwnAvailability,
    "hardware": _checked_hardware,
    "network": _checked_network,
    "selection": _checked_selection,
    "local_work": _checked_work,
    "weighting": _checked_weighting,
    "server_step": _checked_step,
}
