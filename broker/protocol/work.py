"""What a coordinator asks a phone to do with a model."""

from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta


class LocalWork(msgspec.Struct, frozen=True):
    """Plain SGD on the phone's own text. The bounds are what a phone is willing to be asked."""

    learning_rate: Annotated[float, Meta(gt=0)] = 1.0
    epochs: Annotated[int, Meta(ge=1, le=1_000)] = 1
    batch_size: Annotated[int, Meta(ge=1, le=1_000_000)] | None = 10
    """Examples in a step; None takes them all."""
    window: Annotated[int, Meta(ge=2, le=4_096)] = 80
    packed: bool = True
    """Whether an example is a window of packed messages, or a single message."""
    max_examples: Annotated[int, Meta(ge=1)] | None = None
    """A phone with more text trains on a random sample of it."""
    clip: Annotated[float, Meta(gt=0)] | None = None
    """The largest norm of a step's gradient."""
    proximal: Annotated[float, Meta(ge=0)] = 0.0
    """How hard each step is pulled back towards the received model (FedProx, Li et al. 2020)."""
    seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    """Instead of `epochs`: go through the examples again and again for this long."""
    max_scored: Annotated[int, Meta(ge=1)] | None = None
    """A phone with more held-out characters scores the model on about this many, in random whole messages."""
    top_share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """For an algorithm that sends only a change's largest entries: their share."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)
