"""How a run is going, as `metrics.jsonl` stores it and as watchers receive it."""

from enum import StrEnum
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from fedkeys.broker.protocol.errors import Refusal

Count = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
Share = Annotated[float, Meta(ge=0, le=1)]
ShortText = Annotated[str, Meta(max_length=200)]
Standings = Annotated[str, Meta(pattern=r"\A[oitrld]*\Z")]

PHONES_RECORDED = 1_000


class Standing(StrEnum):
    """What the coordinator last knew of a phone. One letter, so that a fleet is a string."""

    OFFLINE = "o"
    IDLE = "i"
    TRAINING = "t"
    REPORTED = "r"
    LATE = "l"
    DROPPED = "d"


class RoundRecord(msgspec.Struct, kw_only=True):
    """One line of `metrics.jsonl`. Everyone invited is reported, dropped, late or rejected."""

    round: Count
    wanted: Count
    invited: Count
    reported: Count
    dropped: Count
    late: Count
    rejected: Count
    online: Count
    refusals: dict[Refusal, Count]
    train_loss: float | None
    cohort_accuracy: Share | None
    accuracy: Share | None = None
    bits_per_char: float | None = None
    wall_seconds: Seconds = 0.0
    simulated_seconds: Seconds = 0.0
    bytes_up: Count
    bytes_down: Count
    chars_trained: Count
    chars_computed: Count
    training_seconds: Seconds = 0.0
    epsilon: float | None = None
    fleet: Standings = ""
    """A `Standing` at the round's close for each of the first phones heard of, in that order."""
    personal_accuracy: Share | None = None
    """Of each phone's own model on its own held-out text, where the algorithm has such models."""
    personal_bits_per_char: float | None = None
    measures: dict[str, float | None] = {}
    """What a script's `measure` gave. None stands for a number that isn't finite."""

    def to_dict(self) -> dict[str, Any]:
        """Give the fields as one row for a table, with a column for each measure."""
        row: dict[str, Any] = msgspec.to_builtins(self)
        return {name: value for name, value in row.items() if name != "measures"} | self.measures

    def describe(self) -> str:
        losses = f"{self.dropped} dropped, {self.late} late"
        if self.rejected:
            losses += f", {self.rejected} rejected"
        line = f"round {self.round}: averaged {self.reported} of {self.invited} invited ({losses})"
        if self.refusals:
            line += "; refused: " + ", ".join(f"{n} {why.replace('_', ' ')}" for why, n in self.refusals.items())
        return line + (f"; ε {self.epsilon:.3g} spent" if self.epsilon is not None else "")


class OpenRound(msgspec.Struct):
    wanted: Count
    invited: Count
    reported: Count
    elapsed: Seconds
    deadline: Seconds | None


class Curves(msgspec.Struct):
    """The rounds so far, averaged down to a few points."""

    accuracy: list[Share] = []
    reported: list[Share] = []


def averaged_down(curve: list[float], points: int) -> list[float]:
    """Shorten a curve to so many points at most, each the mean of its stretch."""
    count = min(len(curve), max(points, 1))
    stretches = (curve[index * len(curve) // count : (index + 1) * len(curve) // count] for index in range(count))
    return [sum(stretch) / len(stretch) for stretch in stretches]
