"""Answer phones' requests for the model, but not while a copy may still be on its way to them."""

import math
from dataclasses import dataclass

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Chunk, Fetch
from fedkeys.broker.protocol.transfers import chunk_count, cut

_FIRST_WAIT, _LONGEST_WAIT = 5.0, 20.0
_MEMORY = 120.0


@dataclass
class _Copy:
    version: int
    missing: int
    moved_at: float
    wait: float = _FIRST_WAIT


class Downloads:
    """Sends chunks again only once a phone's download has stood still, and waits twice as long each time."""

    def __init__(self, *, lossy: bool) -> None:
        self._lossy = lossy
        self._copies: dict[str, _Copy] = {}
        self._congested_at = self._second_began = -math.inf
        self._sent_this_second = 0

    def expect_broadcast(self, phone: str, version: int, size: int, at: float) -> None:
        if self._lossy:
            self._copies[phone] = _Copy(version, chunk_count(size), at)

    def postpone(self, now: float) -> None:
        """Note that the coordinator's link is congested, so whatever it sent may still be queued."""
        self._congested_at = now

    def forget(self, phone: str) -> None:
        """Note that a phone has a new connection, so nothing is on its way to it."""
        self._copies.pop(phone, None)

    def answer(self, phone: str, model_data: bytes, fetch: Fetch, now: float, frozen_size: int = 0) -> list[Chunk]:
        """Give the chunks to send now. A phone that gets none asks again."""
        if not self._lossy:
            return cut(model_data, fetch.version, fetch.chunks, frozen_size)
        self._begin_second(now)
        copy, wait = self._copies.get(phone), _FIRST_WAIT
        if copy and copy.version == fetch.version and fetch.chunks:
            if len(fetch.chunks) < copy.missing:
                copy.missing, copy.moved_at = len(fetch.chunks), now
            if now < max(copy.moved_at + copy.wait, self._congested_at + _FIRST_WAIT):
                return []
            wait = min(2 * copy.wait, _LONGEST_WAIT)
        if self._sent_this_second >= limits.CHUNKS_IN_FLIGHT:
            return []
        if chunks := cut(model_data, fetch.version, fetch.chunks, frozen_size):
            self._copies[phone] = _Copy(fetch.version, len(chunks), now, wait)
            self._sent_this_second += len(chunks)
        return chunks

    def _begin_second(self, now: float) -> None:
        if now >= self._second_began + 1:
            self._second_began, self._sent_this_second = now, 0
            if now > self._congested_at + _FIRST_WAIT:  # anyone may fetch, so names mustn't pile up
                self._copies = {name: each for name, each in self._copies.items() if now < each.moved_at + _MEMORY}
