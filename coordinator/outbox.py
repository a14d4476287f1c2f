"""What a coordinator has to say since its driver last asked, and its counts of bytes and refusals."""

from fedkeys.broker.protocol.effects import Send
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Chunk, Message
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.broker.protocol.topics import Topics
from fedkeys.coordinator.state import CoordinatorState

Effect = Send | RoundRecord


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

    def record(self, record: RoundRecord) -> None:
        self._effects.append(record)

    def count(self, refusal: Refusal) -> None:
        self._state.refusals[refusal] = self._state.refusals.get(refusal, 0) + 1

    def take(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects
