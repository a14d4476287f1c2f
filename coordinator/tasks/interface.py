"""All that rounds ask of their task. They invite, wait, aggregate and close, and know nothing of networks."""

from dataclasses import dataclass
from typing import Protocol, Self

from fedkeys.aggregators.interface import Terms, Total
from fedkeys.broker.protocol.messages import Encoding, Invite, ModelRef, tensors_of
from fedkeys.broker.protocol.transfers import announce, encode_vector
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.trust import Trust
from fedkeys.models.weights import Weights, flatten, shapes_of


@dataclass(frozen=True)
class Offer:
    """What phones download."""

    ref: ModelRef
    data: bytes

    @classmethod
    def of(cls, weights: Weights, version: int, encoding: Encoding, broadcast: Weights, network: str | None) -> Self:
        """Encode a model, and after it the algorithm's broadcast."""
        data = encode_vector(flatten(weights), encoding) + encode_vector(flatten(broadcast), Encoding.FP32)
        tensors, further = (tensors_of(shapes_of(arrays)) for arrays in (weights, broadcast))
        return cls(ModelRef(version, tensors, announce(data, encoding), further, network), data)


class RoundTask(Protocol):
    @property
    def needs(self) -> tuple[str, ...]:
        """The code that a phone must know by name to take part."""

    def first_arrays(self, seed: int) -> Weights:
        """Give what a run begins with, unless it starts from an earlier one."""

    def offer(self, weights: Weights, version: int, broadcast: Weights) -> Offer:
        """Encode what goes down to phones."""

    def terms(self, state: CoordinatorState) -> Terms:
        """Say what the next round's phones are to send up."""

    def personalise(self, invite: Invite, phone: str, state: CoordinatorState, trust: Trust) -> Invite:
        """Add to a phone's invitation whatever else it must know."""

    def apply(self, state: CoordinatorState, total: Total, figures: Figures | None, phones: int) -> None:
        """Move the state on by a round's total, in a fleet of so many `phones`. Under noise there are no `figures`."""
