"""A script's own measures: the model that it gets each round, and the checks of what it gives back."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.options import SETTINGS
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.errors import InputError
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages
from fedkeys.models.symbols import to_bytes
from fedkeys.models.weights import Weights

# A measure is a column beside these, in a record's row and in a sweep's.
_TAKEN = {*RoundRecord.__struct_fields__, *SETTINGS, "stopped", "rounds_done", "error", "folder"}


class Snapshot:
    """The shared model as one round left it."""

    round: int

    def __init__(self, round: int, weights: Weights, network: ModelSpec) -> None:
        self.round, self._weights, self._network = round, weights, network

    @cached_property
    def weights(self) -> Weights:
        """A copy of its arrays, named as in torch."""
        return {name: array.copy() for name, array in self._weights.items()}

    def score(self, messages: Iterable[str]) -> dict[str, float | None]:
        """Give its `accuracy` and `bits_per_char` on these messages, measured as on the held-out text."""
        texts = [messages] if isinstance(messages, str) else list(messages)
        if not all(isinstance(text, str) for text in texts):
            raise InputError("score takes a list of strings.")
        score = score_messages(self._onnx, list(map(to_bytes, texts)))
        return {"accuracy": score.accuracy, "bits_per_char": score.bits_per_char}

    @cached_property
    def _onnx(self) -> OnnxModel:
        return OnnxModel(self._network.export(self._weights))


Measure = Callable[[Snapshot], Mapping[str, Any] | None]


def checked_measures(given: object) -> dict[str, float | None]:
    """Turn what `measure` gave into plain numbers. JSON has none that isn't finite, so those become None."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"measure must return a dictionary of numbers or None, not a {type(given).__name__}.")
    measures = {}
    for name, value in (given or {}).items():
        if not isinstance(name, str) or name in _TAKEN:
            raise InputError(f"measure can't use the name {name!r}. Choose a string that no setting or record has.")
        try:
            number = math.nan if value is None else float(value)
        except (TypeError, ValueError):
            raise InputError(f"measure gave a {type(value).__name__} for {name!r}, not a number.") from None
        measures[name] = number if math.isfinite(number) else None
    return measures
