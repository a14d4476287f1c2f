"""One connection to a broker, real or in memory."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


OnMessage = Callable[[str, bytes], None]


class Link(Protocol):
    """A link is used once: after it is lost, dial again."""

    async def subscribe(self, topic: str) -> None:
        """Returns once the broker has agreed."""

    def unsubscribe(self, topic: str) -> None: ...

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None: ...

    async def flush(self) -> None:
        """Returns once the broker has everything published so far."""

    async def lost(self) -> None:
        """Returns when the connection has ended, for whatever reason."""

    def close(self) -> None:
        """Say goodbye, so that no will fires."""

    def abort(self) -> None:
        """Vanish as a phone does, so that the will fires."""


Dial = Callable[[str, Will | None, OnMessage], Awaitable[Link]]
"""Connects with a client id, and returns once the broker has accepted."""
