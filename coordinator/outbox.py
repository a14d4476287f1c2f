"""What a coordinator has to say since its driver last asked, which is messages to send and rounds that have closed."""

from collections.abc import Mapping
from dataclasses import dataclass

from fedkeys.broker.client.link import Send
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Chunk, Message
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.broker.protocol.topics import Topics
from fedkeys.coordinator.round import Assignment
from fedkeys.coordinator.state import CoordinatorState


@dataclass(frozen=True)
class ClosedRound:
    """Tells the driver that a round has closed."""

    record: RoundRecord
    """With the fields that the coordinator knows."""
    at: float
    """When it closed, by the coordinator's clock."""
    assignments: Mapping[str, Assignment]
    """Those that ended in it, by phone."""


Effect = Send | ClosedRound


class Outbox:
    def __init__(self, topics: Topics, state: CoordinatorState) -> None:
        self._topics, self._state = topics, state
        self._effects: list[Effect] = []

    def send(self, phone: str, message: Message) -> None:
        if isinstance(message, Chunk):
            self._state.bytes_down += len(message.data)
        self._effects.append(Send(self._topics.down(phone), message))

    def broadcast(self, chunks: list[Chunk], listeners: int) -> None:
        self._effects += [Send(self._topics.model, chunk) for chunk in chunks]
        self._state.bytes_down += listeners * sum(len(chunk.data) for chunk in chunks)

    def announce(self, closed: ClosedRound) -> None:
        self._effects.append(closed)

    def count(self, refusal: Refusal) -> None:
        self._state.refusals[refusal] = self._state.refusals.get(refusal, 0) + 1

    def take(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects
