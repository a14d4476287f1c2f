"""Coordinators and fleets ask each other what is taken. Only the living answer, so a killed one blocks nobody."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing

from msgspec.structs import replace

from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.reconnecting import Note, ReconnectingLink
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import BrokerRefused, ProtocolError
from fedkeys.broker.protocol.messages import Claim, Stamp, seal, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.errors import InputError, named

_LISTEN_SECONDS = 0.7
_ATTEMPTS = 8
# More than a chunk's line of JSON ever takes.
_HEADER_BYTES = 250

Choose = Callable[[Callable[[int], bool]], list[int] | None]
"""Is told which numbers are taken, and picks others. It gives None if it can't do without taken ones."""


class Claims:
    """Holds numbers in one role, on a connection of its own. Without a `note`, it doesn't wait for the broker."""

    def __init__(self, dial: Dial, run_id: str, role: str, conflict: str, note: Note | None) -> None:
        self._topic, self._stamp, self._conflict, self._note = Topics(run_id).claims, Stamp(run_id), conflict, note
        self._link = ReconnectingLink(dial, "claims", [self._topic], self._received, on_up=self._repeat, note=note)
        claimant = f"{time.time_ns():016x}-{secrets.token_hex(4)}"  # sorts by age, and the older one wins
        self._mine = Claim(claimant, role, [], settled=False)
        self._others: dict[str, Claim] = {}
        self._awaited: bytes | None = None

    @asynccontextmanager
    async def holding(self, choose: Choose) -> AsyncIterator[list[int]]:
        """Claim numbers, and interrupt the body if an older claimant turns up after all, as when a network heals."""
        if not self._note:
            await self._link.connect()
        try:
            with closing(self._link):
                async with asyncio.TaskGroup() as tasks:
                    keeper = tasks.create_task(self._link.keep_connected())
                    yield await self._settle(choose)
                    keeper.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    async def comes_back(self, size: int = 0) -> bool:
        """Tell whether the broker passes this claim on, when it is padded to a size."""
        payload = self._awaited = seal(self._stamp, self._mine).ljust(size)
        for _ in range(_ATTEMPTS):
            await self._link.up.wait()
            self._link.publish(self._topic, payload)
            give_up_at = time.monotonic() + _LISTEN_SECONDS
            while self._link.busy or time.monotonic() < give_up_at:
                await asyncio.sleep(0.01)
                if self._awaited is None:
                    return True
        return False

    async def _settle(self, choose: Choose) -> list[int]:
        while numbers := choose(self._is_taken):
            self._mine = replace(self._mine, ranges=_ranges(numbers))
            if not await self.comes_back():
                role = self._mine.role
                raise BrokerRefused(f"The broker's ACL doesn't let this login use {self._topic}, as a {role} must.")
            await asyncio.sleep(_LISTEN_SECONDS)
            if not any(map(self._is_taken, numbers)):
                self._mine = replace(self._mine, settled=True)
                self._repeat()
                return numbers
        raise InputError(self._conflict)

    def _repeat(self) -> None:
        self._link.publish(self._topic, seal(self._stamp, self._mine))

    def _received(self, _topic: str, payload: bytes) -> None:
        if payload == self._awaited:
            self._awaited = None
        try:
            _, claim = unseal(payload)
        except ProtocolError:
            return
        mine = self._mine
        if not isinstance(claim, Claim) or claim.role != mine.role or claim.claimant == mine.claimant:
            return
        is_new = claim.claimant not in self._others
        self._others[claim.claimant] = claim
        contested = mine.settled and _overlap(claim, mine)
        if contested and claim.settled and claim.claimant < mine.claimant:
            raise InputError(self._conflict)
        if contested or is_new:
            self._repeat()

    def _is_taken(self, number: int) -> bool:
        ahead = (claim for claim in self._others.values() if claim.settled or claim.claimant < self._mine.claimant)
        return any(start <= number < stop for claim in ahead for start, stop in claim.ranges)


@asynccontextmanager
async def coordinating(dial: Dial, run_id: str, transfer_bytes: int, note: Note | None = None) -> AsyncIterator[None]:
    """Be a run's only coordinator, on a broker that passes its largest message. MQTT 3.1.1 has no way to ask that."""
    conflict = f"Another coordinator is running {run_id!r}. Choose another {named('run_id')}."
    claims = Claims(dial, run_id, "coordinator", conflict, note)
    size = _HEADER_BYTES + min(transfer_bytes, limits.CHUNK_BYTES)
    async with claims.holding(lambda is_taken: None if is_taken(0) else [0]):
        if not await claims.comes_back(size):
            raise BrokerRefused(
                f"The broker passes small messages, but not one of {size:,} bytes, which this network needs. Raise its "
                f"limit to {limits.MESSAGE_BYTES:,} bytes: in Mosquitto, message_size_limit and max_packet_size."
            )
        yield


def _overlap(one: Claim, other: Claim) -> bool:
    return any(start < end and begin < stop for start, stop in one.ranges for begin, end in other.ranges)


def _ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        start = ranges.pop()[0] if ranges and ranges[-1][1] == number else number
        ranges.append((start, number + 1))
    return ranges
