"""Tell a slow link from a broker that has dropped a publish without a word."""

import math
from typing import NamedTuple

PATIENCE_SECONDS = 10.0
# Brokers acknowledge in order, give or take the nodes of a cluster.
_OVERTAKEN_SECONDS = 2.0
_SLOWEST_BYTES_A_SECOND = 2_000
# Only copies larger than this can clog a link.
_BULKY_BYTES = 4_096


class _Publish(NamedTuple):
    at: float
    topic: str = ""
    payload: bytes = b""


class Acknowledgements:
    """Tracks the publishes that a broker has yet to acknowledge, and when its answer is overdue."""

    def __init__(self) -> None:
        self._waiting: dict[int, _Publish] = {}
        self._bulky: set[tuple[str, bytes]] = set()
        self._moved_at = -math.inf
        self.overtaken_at = math.inf
        """When a later publish was acknowledged before the oldest one."""

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def has_copy(self, topic: str, payload: bytes) -> bool:
        return len(payload) > _BULKY_BYTES and (topic, payload) in self._bulky

    def add(self, number: int, topic: str, payload: bytes, now: float) -> None:
        self._waiting[number] = _Publish(now, topic, payload)
        if len(payload) > _BULKY_BYTES:
            self._bulky.add((topic, payload))

    def acknowledged(self, number: int, now: float) -> None:
        if number not in self._waiting:
            return
        if number == next(iter(self._waiting)):
            self._moved_at, self.overtaken_at = now, math.inf
        else:
            self.overtaken_at = min(self.overtaken_at, now)
        self._bulky.discard(self._waiting.pop(number)[1:])

    def receiving(self, now: float) -> None:
        """Note that a long message is coming in, behind which any answer has to wait."""
        self._moved_at = now

    def lag(self, now: float) -> float:
        return now - next(iter(self._waiting.values())).at if self._waiting else 0.0

    def overdue(self, now: float, asked_at: float = math.inf) -> bool:
        """Tell whether the oldest publish, or a question from `asked_at`, has waited longer than slowness explains."""
        oldest = next(iter(self._waiting.values()), _Publish(asked_at))
        due = max(oldest.at, self._moved_at) + PATIENCE_SECONDS + len(oldest.payload) / _SLOWEST_BYTES_A_SECOND
        return now >= min(due, self.overtaken_at + _OVERTAKEN_SECONDS)
