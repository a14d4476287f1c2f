"""What a state machine asks of its driver. Its timer is its `wake_at` attribute."""

from dataclasses import dataclass

from fedkeys.broker.protocol.messages import Message


@dataclass(frozen=True)
class Send:
    topic: str
    message: Message


@dataclass(frozen=True)
class Subscribe:
    topic: str


@dataclass(frozen=True)
class Unsubscribe:
    topic: str
