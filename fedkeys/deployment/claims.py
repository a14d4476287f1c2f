"""Coordinators and fleets ask each other what is taken. Only the living answer, so a killed one blocks nobody."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.errors import BrokerRefused, ProtocolError
from fedkeys.broker.protocol.messages import Claim, Stamp, seal, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.errors import InputError

_LISTEN_SECONDS = 0.7
_UNHEARD_ATTEMPTS = 8

Ranges = list[tuple[int, int]]
IsTaken = Callable[[int], bool]


class Claims:
    def __init__(self, run_id: str, role: str, conflict: str) -> None:
        """`conflict` is what to say when another holds what this one needs."""
        self.topic = Topics(run_id).claims
        self._stamp, self._role, self._conflict = Stamp(run_id), role, conflict
        self._name = f"{time.time_ns():016x}-{secrets.token_hex(4)}"  # sorts by age, and the older one wins
        self._mine: Claim | None = None
        self._others: dict[str, Claim] = {}
        self._echoed = False
        self._beaten = asyncio.Event()

    @property
    def settled(self) -> bool:
        return self._mine is not None and self._mine.settled

    async def settle(self, link: ReconnectingLink, choose: Callable[[IsTaken], list[int] | None]) -> list[int]:
        """Claim the numbers that `choose` picks. It returns None if it can't do without taken ones."""
        unheard = 0
        while (numbers := choose(self._is_taken)) is not None:
            await link.up.wait()
            self._mine, self._echoed = Claim(self._name, self._role, _ranges(numbers), settled=False), False
            self.repeat(link)
            await asyncio.sleep(_LISTEN_SECONDS)
            unheard += link.up.is_set() and not self._echoed
            if unheard == _UNHEARD_ATTEMPTS:
                raise BrokerRefused(
                    f"The broker's ACL doesn't let this login use {self.topic}, as a {self._role} must."
                )
            if self._echoed and not any(map(self._is_taken, numbers)):
                self._mine = Claim(self._name, self._role, _ranges(numbers), settled=True)
                self.repeat(link)
                return numbers
        raise InputError(self._conflict)

    async def defend(self) -> None:
        """Raise if an older claimant turns up after all, as when a broken network heals."""
        await self._beaten.wait()
        raise InputError(self._conflict)

    def repeat(self, link: ReconnectingLink) -> None:
        if self._mine:
            link.publish(self.topic, seal(self._stamp, self._mine))

    def receive(self, link: ReconnectingLink, payload: bytes) -> None:
        with suppress(ProtocolError):
            _, claim = unseal(payload)
            if isinstance(claim, Claim) and claim.role == self._role:
                self._hear(link, claim)

    def _hear(self, link: ReconnectingLink, claim: Claim) -> None:
        if claim.claimant == self._name:
            self._echoed = True
        elif self._mine is None or not self._mine.settled:
            news = claim.claimant not in self._others
            self._others[claim.claimant] = claim
            if news and not claim.settled:
                self.repeat(link)
        else:
            overlap = any(a < d and c < b for a, b in claim.ranges for c, d in self._mine.ranges)
            if overlap and claim.settled and claim.claimant < self._name:
                self._beaten.set()
            elif overlap or not claim.settled:
                self.repeat(link)

    def _is_taken(self, number: int) -> bool:
        ahead = (claim for claim in self._others.values() if claim.settled or claim.claimant < self._name)
        return any(start <= number < stop for claim in ahead for start, stop in claim.ranges)


def coordinator_claims(run_id: str) -> Claims:
    return Claims(run_id, "coordinator", f"Another coordinator is running {run_id!r}. Choose another --run-id.")


def the_only_one(is_taken: IsTaken) -> list[int] | None:
    """Choose the one number that every coordinator of a run claims, if it is free."""
    return None if is_taken(0) else [0]


@asynccontextmanager
async def coordinating(dial: Dial, run_id: str) -> AsyncIterator[None]:
    """Hold a run's id for a simulation, on a connection of its own."""
    claims = coordinator_claims(run_id)
    link: ReconnectingLink = ReconnectingLink(
        dial, f"fedkeys-{secrets.token_hex(6)}", [claims.topic], lambda _topic, payload: claims.receive(link, payload)
    )
    await link.connect()
    keeper = asyncio.create_task(link.keep_connected())
    try:
        await claims.settle(link, the_only_one)
        yield
    finally:
        keeper.cancel()
        link.close()


def _ranges(numbers: Iterable[int]) -> Ranges:
    ranges: Ranges = []
    for number in numbers:
        start = ranges.pop()[0] if ranges and ranges[-1][1] == number else number
        ranges.append((start, number + 1))
    return ranges
