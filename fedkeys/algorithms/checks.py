"""Check what the server's parts of an algorithm give, so that a mistake in one is named, and not blamed on phones."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import msgspec
import numpy as np

from fedkeys.algorithms.interface import (
    Aggregate,
    Algorithm,
    Candidate,
    Contribution,
    RoundResult,
    Selection,
    ServerStep,
    Update,
    VaryWork,
    Weighting,
)
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Tensors, shapes_in
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.errors import Diverged, InputError
from fedkeys.models.weights import Shapes, Weights, shapes_of, size_of

# Reports are summed in fixed point, where a lighter one would be mostly rounding.
_LIGHTEST = 0.01


def with_checks(algorithm: Algorithm) -> Algorithm:
    """Wrap each of the server's parts that an algorithm has."""
    return replace(
        algorithm,
        selection=algorithm.selection and _checked_selection(algorithm.selection),
        local_work=algorithm.local_work and _checked_work(algorithm.local_work),
        weighting=algorithm.weighting and _checked_weighting(algorithm.weighting),
        aggregate=algorithm.aggregate and _checked_aggregate(algorithm.aggregate),
        server_step=algorithm.server_step and _checked_step(algorithm.server_step),
        broadcast=algorithm.broadcast and _checked_broadcast(algorithm.broadcast),
    )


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


def _checked_broadcast(broadcast: Callable[[RoundResult], Weights]) -> Callable[[RoundResult], Weights]:
    return lambda result: checked_arrays("broadcast", broadcast(result), beside=shapes_of(result.model))


def checked_arrays(part: str, given: Any, beside: Shapes) -> Weights:
    """Make float32 arrays of what a part gave, if they can travel to phones beside a model."""
    if not (isinstance(given, Mapping) and all(isinstance(each, Real | np.ndarray) for each in given.values())):
        raise InputError(f"{part} must give a dictionary from names to numpy arrays or numbers.")
    arrays = {name: np.array(value, np.float32) for name, value in given.items()}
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
