"""Keep what a connection publishes inside brokers' quotas.

AWS IoT takes one retained message a second on a topic, and 100 messages a second on a connection. It drops the rest
without a word. The first quota is always kept. The second would slow a large fleet down on any other broker, so it is
kept only once a broker has been seen to drop a message.
"""

import asyncio
import math
import time
from collections import deque
from typing import NamedTuple

from fedkeys.broker.client.link import Link

_RETAINED_GAP = 1.2
_THROTTLED_GAP = 1 / 80


class _Held(NamedTuple):
    since: float
    topic: str
    payload: bytes
    retain: bool


class Pacer:
    """Publishes messages in their order, each as soon as the quotas allow."""

    def __init__(self) -> None:
        self.throttled = False
        self._held: deque[_Held] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._published_at = -math.inf
        self._retained_at: dict[str, float] = {}

    @property
    def lag(self) -> float:
        return time.monotonic() - self._held[0].since if self._held else 0.0

    def publish(self, link: Link, topic: str, payload: bytes, retain: bool) -> None:
        self._held.append(_Held(time.monotonic(), topic, payload, retain))
        if len(self._held) == 1:
            self._release(link)

    async def emptied(self) -> None:
        while self._held:
            await asyncio.sleep(_THROTTLED_GAP)

    def count_retained(self, topic: str) -> None:
        self._retained_at[topic] = time.monotonic()

    def clear(self) -> None:
        self._held.clear()
        if self._timer:
            self._timer.cancel()

    def _release(self, link: Link) -> None:
        while self._held:
            _, topic, payload, retain = self._held[0]
            due = self._published_at + _THROTTLED_GAP * self.throttled
            if retain:
                due = max(due, self._retained_at.get(topic, -math.inf) + _RETAINED_GAP)
            if not link.own and (wait := due - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(wait, self._release, link)
                return
            self._held.popleft()
            self._published_at = time.monotonic()
            if retain:
                self.count_retained(topic)
            link.publish(topic, payload, retain=retain)
