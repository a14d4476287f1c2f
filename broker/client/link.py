"""One connection to a broker, real or in memory, and what a state machine asks its driver to do with it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from fedkeys.broker.protocol.messages import Message


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


OnMessage = Callable[[str, bytes], None]


class Link(Protocol):
    """Carries messages over one connection. After it is lost, dial again."""

    own: bool
    """The broker is a simulation's own, so it has no quotas."""

    @property
    def lag(self) -> float:
        """Seconds that the oldest unacknowledged publish has waited."""

    @property
    def busy(self) -> bool:
        """Whether a message is on its way, in either direction."""

    async def subscribe(self, topic: str) -> None:
        """Subscribe, and wait until the broker has agreed."""

    def unsubscribe(self, topic: str) -> None: ...

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None: ...

    async def flush(self) -> None:
        """Wait until the broker has everything published so far."""

    async def lost(self) -> str:
        """Wait until the connection has ended, and say why."""

    def close(self) -> None:
        """Say goodbye, so that no will fires."""

    def abort(self) -> None:
        """Vanish as a phone does, so that the will fires."""


Dial = Callable[[str, Will | None, OnMessage], Awaitable[Link]]
"""Connects with a client id, and returns once the broker has accepted."""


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
