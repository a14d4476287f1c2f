"""A connection's publishes, from when they are made until the broker has acknowledged them.

AWS IoT takes one retained message a second on a topic, and 100 messages a second on a connection. It drops the rest
without a word. The first quota is always kept. The second would slow a large fleet down on any other broker, so it is
kept only once a broker has been seen to drop a message.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from time import monotonic
from typing import NamedTuple

PATIENCE_SECONDS = 10.0
# Brokers acknowledge in order, give or take the nodes of a cluster.
_OVERTAKEN_SECONDS = 2.0
_SLOWEST_BYTES_A_SECOND = 2_000
# Only copies larger than this can clog a link.
_BULKY_BYTES = 4_096
THROTTLED_GAP = 1 / 80


@dataclass
class Quotas:
    """The seconds to leave between publishes. They outlast each connection."""

    gap: float = 0.0
    retained_gap: float = 1.2
    retained_at: dict[str, float] = field(default_factory=dict)


class _Publish(NamedTuple):
    at: float
    topic: str = ""
    payload: bytes = b""
    retain: bool = False


class Outbox:
    """Sends publishes in their order as the quotas allow, and tells a slow link from a broker that has dropped one."""

    def __init__(self, send: Callable[[str, bytes, bool], int], quotas: Quotas) -> None:
        """`send` gives the number by which the broker will acknowledge."""
        self._send, self._quotas = send, quotas
        self._held: deque[_Publish] = deque()
        self._unacknowledged: dict[int, _Publish] = {}
        self._bulky: set[tuple[str, bytes]] = set()
        self._sent_at = self.moved_at = -math.inf
        self.overtaken_at = math.inf
        """When a later publish was acknowledged before the oldest one."""

    def __bool__(self) -> bool:
        return bool(self._held or self._unacknowledged)

    @property
    def lag(self) -> float:
        oldest = next(chain(self._unacknowledged.values(), self._held), None)
        return monotonic() - oldest.at if oldest else 0.0

    def add(self, topic: str, payload: bytes, retain: bool) -> None:
        """Queue a publish, unless it is bulky and its copy is still waiting."""
        if len(payload) > _BULKY_BYTES:
            if (topic, payload) in self._bulky:
                return
            self._bulky.add((topic, payload))
        self._held.append(_Publish(monotonic(), topic, payload, retain))
        if len(self._held) == 1:
            self._release()

    def acknowledged(self, number: int) -> None:
        if number not in self._unacknowledged:
            return
        if number == next(iter(self._unacknowledged)):
            self.moved_at, self.overtaken_at = monotonic(), math.inf
        else:
            self.overtaken_at = min(self.overtaken_at, monotonic())
        publish = self._unacknowledged.pop(number)
        self._bulky.discard((publish.topic, publish.payload))

    def overdue(self, asked_at: float = math.inf) -> bool:
        """Tell whether the oldest publish, or a question from `asked_at`, has waited longer than slowness explains."""
        oldest = next(iter(self._unacknowledged.values()), _Publish(asked_at))
        due = max(oldest.at, self.moved_at) + PATIENCE_SECONDS + len(oldest.payload) / _SLOWEST_BYTES_A_SECOND
        return monotonic() >= min(due, self.overtaken_at + _OVERTAKEN_SECONDS)

    def abandon(self) -> None:
        self._held.clear()

    def _release(self) -> None:
        quotas = self._quotas
        while self._held:
            _, topic, payload, retain = self._held[0]
            now, due = monotonic(), self._sent_at + quotas.gap
            if retain:
                due = max(due, quotas.retained_at.get(topic, -math.inf) + quotas.retained_gap)
            if now < due:
                asyncio.get_running_loop().call_later(due - now, self._release)
                return
            self._sent_at = now
            if retain:
                quotas.retained_at[topic] = now
            publish = self._held.popleft()
            number = self._send(topic, payload, retain)
            self._unacknowledged[number] = publish
