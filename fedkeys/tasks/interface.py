"""A counting task, as a script defines one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fedkeys.errors import InputError
from fedkeys.models.weights import Shapes, Weights


@dataclass(frozen=True, kw_only=True)
class Task:
    """Something for rounds to find out, as pure functions of named arrays. The server's arrays go to every phone."""

    start: Weights
    """The server's arrays before the first round."""
    on_phone: Callable[[Weights, list[str]], Weights]
    """Gives a phone's report, from the server's arrays and the phone's messages."""
    apply: Callable[[Weights, Weights, float], Weights]
    """Gives the server's next arrays, from its last ones, the sum of a round's reports, and its noise's deviation."""
    bound: float
    """The longest report, as the norm of all its numbers. A longer one is scaled down, and noise is sized for this."""
    report_shapes: Callable[[Weights], Shapes] | None = None
    """Gives the shapes of a report, from the server's arrays. Without it, they are those of the server's arrays."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that suit it, and that flags can overrule."""

    def __post_init__(self) -> None:
        if not (isinstance(self.bound, int | float) and 0 < self.bound < 1e30):
            raise InputError(f"A Task's bound must be a number above 0, not {self.bound!r}.")
        if not all(map(callable, (self.on_phone, self.apply, self.report_shapes or len))):
            raise InputError("A Task's on_phone, apply and report_shapes take functions.")
        if not isinstance(self.defaults, Mapping):
            raise InputError("A Task's defaults must be a dictionary of settings.")

    def shapes_for(self, arrays: Weights) -> Shapes:
        """Give the shapes of the reports that answer these arrays."""
        if self.report_shapes:
            return dict(self.report_shapes(arrays))
        return {name: array.shape for name, array in arrays.items()}
