"""Check what the parts of an algorithm give, so that a mistake in one is named, and not blamed on phones."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import msgspec
import numpy as np

from fedkeys.algorithms.interface import Candidate, Decode, Selection
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Tensors, shapes_in
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.errors import Diverged, InputError
from fedkeys.models.weights import Array, Shapes, Weights, flatten, shapes_of, size_of

# Reports are summed in fixed point, where a lighter one would be mostly rounding.
_LIGHTEST = 0.01


def checked_selection(selection: Selection) -> Selection:
    def checked(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
        given: Any = selection(list(candidates), count, rng)
        chosen = list(given) if isinstance(given, Iterable) else [given]
        if not (all(isinstance(each, Candidate) for each in chosen) and set(chosen) <= set(candidates)):
            raise InputError("selection must return a list of the candidates that it was given, not names or numbers.")
        return chosen

    return checked


def checked_work(work: LocalWork, round: int) -> LocalWork:
    try:
        return msgspec.convert(msgspec.to_builtins(work, enc_hook=lambda numpy_scalar: numpy_scalar.item()), LocalWork)
    except msgspec.ValidationError as error:
        raise InputError(f"In round {round}, local_work gave work that no phone would accept: {error}.") from None


def checked_weight(weight: float) -> float:
    if not (weight == 0 or _LIGHTEST <= weight <= limits.REPORT_WEIGHT):
        raise InputError(
            f"weighting gave {weight:g}, and a weight must be 0, or from {_LIGHTEST} to {limits.REPORT_WEIGHT:,}. "
            "Only their ratios matter, so scale them all."
        )
    return float(weight)


def checked_step(given: Any, shapes: Shapes) -> tuple[Weights, Weights]:
    if not (isinstance(given, tuple) and len(given) == 2):
        raise InputError("server_step must return two dictionaries of arrays: the direction, and its memory.")
    return whole(given[0], shapes, "server_step's direction"), named_arrays(given[1], "server_step's memory")


def named_arrays(given: Any, what: str) -> Weights:
    def is_numeric(value: object) -> bool:
        return isinstance(value, Real) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiub")

    if not (isinstance(given, Mapping) and all(isinstance(k, str) and is_numeric(v) for k, v in given.items())):
        raise InputError(f"{what} must be a dictionary from names to numpy arrays or numbers.")
    return {name: np.asarray(value) for name, value in given.items()}


def whole(given: Any, shapes: Shapes, what: str) -> Weights:
    """Pick an array for each of these shapes, of which none may be left out."""
    for name, shape in shapes.items():
        if not (isinstance(given, Mapping) and name in given and np.shape(given[name]) == shape):
            raise InputError(f"{what} must be a dictionary of the model's tensors, and has no {name} of shape {shape}.")
    return {name: np.asarray(given[name]) for name in shapes}


def filled(given: Any, shapes: Shapes, what: str, by: str) -> Weights:
    """Check named arrays against their shapes, and fill those that are left out with zeros."""
    arrays = named_arrays(given, what)
    for name, array in arrays.items():
        if array.shape != shapes.get(name):
            expected = f"it has {shapes[name]}" if name in shapes else "there is no such name"
            raise InputError(f"{what} has {name} of shape {array.shape}, and in {by} {expected}.")
    return {
        name: arrays[name].astype(np.float32, copy=False) if name in arrays else np.zeros(shape, np.float32)
        for name, shape in shapes.items()
    }


@np.errstate(all="ignore")  # the server refuses a change that isn't finite
def decoded(decode: Decode, data: bytes, shapes: Shapes) -> Array:
    """Make a flat change of a report in an algorithm's own encoding."""
    return flatten(filled(decode(data, dict(shapes)), shapes, "decode's result", "the change"))


def checked_arrays(part: str, given: Any, beside: Shapes) -> Weights:
    """Make float32 arrays of what a part gave, if they can travel to phones beside a model."""
    arrays = {name: array.astype(np.float32) for name, array in named_arrays(given, f"{part}'s result").items()}
    checked_shapes(part, shapes_of(arrays), beside)
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise Diverged(f"{part} gave arrays that aren't finite, so they were not sent.")
    return arrays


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
