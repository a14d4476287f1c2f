"""The parts that make up an algorithm, and what each is given.

Models, gradients, changes, broadcasts and states are all dictionaries of named arrays.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from fedkeys.broker.protocol.transfers import norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.errors import InputError
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Shapes, Weights, flatten

Batch = Sequence[Tokens]
Encode = Callable[[Weights, np.random.Generator], bytes]
Decode = Callable[[bytes, Shapes], Weights]
Loss = Callable[[Any, Any], Any]
"""From torch's logits [targets, symbols] and those targets to their mean loss."""


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """All that the coordinator knows about a phone."""

    phone: str
    invited: int
    reported: int
    passes: float
    """About how many times it has been asked to train on its whole text."""
    text_size: int = 0
    """Its training characters, to the nearest power of two; 0 if it didn't say."""
    loss: float | None = None
    """In nats, in its last accepted report. None before the first, and where reports are masked."""


Selection = Callable[[Sequence[Candidate], int, np.random.Generator], Sequence[Candidate]]
"""Chooses up to so many of the candidates, which come sorted by name."""


@dataclass(frozen=True, kw_only=True)
class LocalTask:
    """What a phone trains with. The arrays of `model`, `broadcast` and `state` are read-only."""

    model: Weights
    broadcast: Weights
    """What the server sent beside the model. It starts empty."""
    state: Weights
    """What this phone kept with its last accepted report. It starts empty."""
    batches: Sequence[Batch]
    """One for each step, through all the epochs."""
    gradient: Callable[[Weights, Batch], Weights]
    """Gives the gradient of a batch's mean loss, at any weights."""
    loss: Callable[[Weights, Batch], float]
    """Gives a batch's mean cross-entropy, in nats a character."""
    work: LocalWork
    phone: str
    round: int
    rng: np.random.Generator

    def step(self, weights: Weights, gradient: Weights) -> Weights:
        """Give the weights after one step of SGD, at the work's learning rate and within its clip."""
        rate, clip = self.work.learning_rate, self.work.clip
        if clip:
            rate *= clip / max(norm(flatten({name: gradient[name] for name in weights})), clip)
        return {name: value - rate * gradient[name] for name, value in weights.items()}

    def change_to(self, weights: Weights) -> Weights:
        """Give the change that takes the received model to these weights."""
        return {name: value - self.model[name] for name, value in weights.items()}


@dataclass(frozen=True)
class LocalResult:
    """What a phone sends, and what it keeps."""

    change: Weights
    """To the model's tensors. One that is left out doesn't change, and zeros needn't travel."""
    extras: Weights = field(default_factory=dict)
    """Further arrays for the server, of the algorithm's `extra_shapes`."""
    state: Weights = field(default_factory=dict)
    """The phone's next `state`, if the coordinator accepts this report."""
    loss: float | None = None
    """In nats a character. Without one, it is the mean over the gradients that `LocalTask` worked out."""


class Contribution(msgspec.Struct, frozen=True):
    """What the coordinator knows of a report that it has accepted."""

    phone: str
    weight: float
    """As the phone gave it, within the invitation's bounds."""
    steps: int
    loss: float
    staleness: int
    """Rounds that have closed since the phone got its model."""


Weighting = Callable[[Contribution], float]
VaryWork = Callable[[int, LocalWork], LocalWork]


@dataclass(frozen=True)
class Update:
    """One phone's report, as `aggregate` gets it."""

    phone: str
    weight: float
    change: Weights
    """Already clipped, and damped if it is stale."""
    extras: Weights = field(default_factory=dict)


Aggregate = Callable[[Sequence[Update]], Weights]
ServerStep = Callable[..., tuple[Weights, Weights]]
"""From (change, memory, step) to the direction to move in, and the new memory. Steps count from 1."""


@dataclass(frozen=True, kw_only=True)
class RoundResult:
    """What the server knows after a round's step, from which it makes the next broadcast."""

    model: Weights
    """After the step."""
    change: Weights
    """The round's aggregate."""
    extras: Weights
    """The plain sum of the accepted reports' extras, with noise in a private run."""
    broadcast: Weights
    """The one so far, which starts empty."""
    reports: int
    phones: int
    """The size of the fleet. A coordinator on its own counts those that it has heard of."""


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """A federated algorithm. Each part that is left out is FedAvg's, or what the settings choose."""

    client_update: Callable[[LocalTask], LocalResult] | None = None
    """Trains on a phone."""
    loss: Loss | None = None
    """What gradients are taken of, in place of the cross-entropy. Phones then train with torch."""
    encode: Encode | None = None
    """Turns a phone's change into the bytes that travel."""
    decode: Decode | None = None
    """Turns them back on the server, which gives it the change's shapes."""
    personal_model: Callable[[LocalTask], Weights] | None = None
    """Gives the weights that a phone's owner would type on. A simulation scores them beside the global model."""
    extra_shapes: Callable[[Shapes], Shapes] | None = None
    """Gives the shapes of a phone's extras, from those of the model."""
    extras_bound: float | None = None
    """The largest norm of all a phone's extras. Longer ones are scaled down, and noise is sized for this."""
    broadcast: Callable[[RoundResult], Weights] | None = None
    """Gives the arrays that go to phones with the next model. Checkpoints store them."""
    selection: Selection | None = None
    weighting: Weighting | None = None
    aggregate: Aggregate | None = None
    server_step: ServerStep | None = None
    server_lr: Callable[[int], float] | None = None
    """Gives a round's rate for the server's step."""
    local_work: VaryWork | None = None
    """Gives what a round asks of phones, from what the settings ask."""
    gradients_per_batch: float = 1
    """How many `client_update` works out. Simulated phones take that much longer."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that take the place of FedAvg's, and that flags can overrule."""

    def __post_init__(self) -> None:
        for name, part in self.parts().items():
            if not callable(part):
                raise InputError(f"An Algorithm's {name} takes a function, not {part!r}.")
        if bool(self.encode) != bool(self.decode):
            raise InputError("An Algorithm's encode and decode come as a pair.")
        if not (isinstance(self.gradients_per_batch, int | float) and 0 < self.gradients_per_batch <= 1_000):
            raise InputError("An Algorithm's gradients_per_batch must be a number above 0 and at most 1,000.")
        bound = self.extras_bound
        if not (bound is None or (isinstance(bound, int | float) and 0.01 <= bound <= 1_000)):
            raise InputError("An Algorithm's extras_bound must be a number from 0.01 to 1,000.")
        if not isinstance(self.defaults, Mapping):
            raise InputError("An Algorithm's defaults must be a dictionary of settings.")

    def parts(self) -> dict[str, Any]:
        """Give the functions that it has, by name."""
        others = ("extras_bound", "gradients_per_batch", "defaults")
        return {name: part for name, part in vars(self).items() if part is not None and name not in others}
