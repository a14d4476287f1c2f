"""Who has joined through the page, how much each may send, and whom a round invites."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from aiohttp import web

from fedkeys.algorithms.interface import Candidate
from fedkeys.algorithms.tuned import freshest_first
from fedkeys.broker.protocol.progress import Standing

AT_ONCE = 60
IN_ALL = 1_000
FROM_ONE_ADDRESS = 8
REQUESTS_A_SECOND, BURST = 20, 200
_PREFIX = "visitor-"
_LEAST_CHANCE = 1 / 32


class Allowance:
    """A token bucket."""

    def __init__(self) -> None:
        self._left, self._at = float(BURST), time.monotonic()

    def spend(self) -> None:
        now = time.monotonic()
        self._left, self._at = min(self._left + (now - self._at) * REQUESTS_A_SECOND, BURST), now
        if self._left < 1:
            raise web.HTTPTooManyRequests(text="This phone asks too often.")
        self._left -= 1


@dataclass
class Visitor:
    name: str
    allowance: Allowance = field(default_factory=Allowance)
    stream: asyncio.Queue[bytes] | None = None
    """The events that wait for its page. None while no page is open."""
    connection: str | None = None
    """What it last checked in with, for its will."""
    standing: Standing = Standing.IDLE

    def tell(self, event: bytes) -> None:
        """Queue an event. A page that doesn't read loses some, as it would at a broker."""
        if self.stream:
            with suppress(asyncio.QueueFull):
                self.stream.put_nowait(event)


class Visitors:
    """Knows each visitor by a secret that their browser drew. A phone's name is never taken from a request."""

    def __init__(self) -> None:
        self.by_secret: dict[str, Visitor] = {}
        self.by_name: dict[str, Visitor] = {}
        self._from_address = Counter[str | None]()

    @property
    def present(self) -> list[Visitor]:
        return [visitor for visitor in self.by_name.values() if visitor.stream]

    def admit(self, secret: str, address: str | None) -> Visitor:
        """Find or enter a visitor, or refuse them. The address is None for the server's own machine."""
        visitor = self.by_secret.get(secret)
        if not (visitor and visitor.stream) and len(self.present) >= AT_ONCE:
            raise web.HTTPServiceUnavailable(text=f"The server is full, with {AT_ONCE} visitors. You can still type.")
        if visitor:
            return visitor
        if len(self.by_name) >= IN_ALL or (address and self._from_address[address] >= FROM_ONE_ADDRESS):
            raise web.HTTPServiceUnavailable(text="The server takes no more new phones from here. You can still type.")
        self._from_address[address] += 1
        visitor = Visitor(f"{_PREFIX}{len(self.by_name) + 1}")
        self.by_secret[secret] = self.by_name[visitor.name] = visitor
        return visitor


class VisitorsFirst:
    """Gives visitors up to half of a round's seats. The fleet keeps the rest, or a few lines would wreck the model."""

    def __init__(self) -> None:
        self._invited_by_then: dict[tuple[str, int], int] = {}

    def __call__(self, candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
        fleet = [each for each in candidates if not each.phone.startswith(_PREFIX)]
        visitors = [each for each in candidates if each.phone.startswith(_PREFIX) and rng.random() < self._chance(each)]
        chosen = freshest_first(visitors, min(count // 2, len(fleet)), rng)
        return [*chosen, *freshest_first(fleet, count - len(chosen), rng)]

    def _chance(self, visitor: Candidate) -> float:
        """Masks hide who spoiled a round, so failures in a row make an invitation ever less likely."""
        at_last_success = self._invited_by_then.setdefault((visitor.phone, visitor.reported), visitor.invited)
        return max(0.5 ** (visitor.invited - at_last_success - 1), _LEAST_CHANCE)
