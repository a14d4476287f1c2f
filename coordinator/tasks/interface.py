"""All that rounds ask of their task. They invite, wait, aggregate and close, and know nothing of networks."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol, Self

from fedkeys.aggregators.interface import Terms, Total
from fedkeys.broker.protocol.messages import Chunk, Encoding, Invite, ModelRef, tensors_of
from fedkeys.broker.protocol.transfers import announce, cut, encode_vector
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.trust import Trust
from fedkeys.models.weights import Weights, flatten, shapes_of, without


@dataclass(frozen=True)
class Offer:
    """What phones download."""

    ref: ModelRef
    data: bytes

    @classmethod
    def of(
        cls,
        weights: Weights,
        version: int,
        encoding: Encoding,
        broadcast: Weights,
        network: str | None,
        frozen: Set[str] = frozenset(),
    ) -> Self:
        """Encode a model's frozen tensors, then its others, and then the algorithm's broadcast."""
        base = encode_vector(flatten({name: each for name, each in weights.items() if name in frozen}), encoding)
        data = base + encode_vector(flatten(without(frozen, weights)), encoding)
        data += encode_vector(flatten(broadcast), Encoding.FP32)
        tensors, further = tensors_of(shapes_of(weights), frozen), tensors_of(shapes_of(broadcast))
        return cls(ModelRef(version, tensors, announce(data, encoding, len(base)), further, network), data)

    def chunks(self) -> list[Chunk]:
        """Cut what is broadcast. Phones that lack the frozen tensors ask for those."""
        return cut(self.data, self.ref.version, frozen_size=self.ref.transfer.frozen_size)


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
