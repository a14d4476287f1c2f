"""All the state of a simulation outside its coordinator: the clock, the online phones and pending events."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import msgspec

from fedkeys.broker.protocol.messages import Invite, Message
from fedkeys.corpora.fingerprint import Fingerprint
from fedkeys.device_sim.fleet.states import Listing
from fedkeys.device_sim.phone.machine import Phone


class _Event(msgspec.Struct, frozen=True):
    """Checkpoints hold these, so each spells its tag out."""

    phone: str


class ComesOnline(_Event, frozen=True, tag="comes_online"):
    pass


class _OfConnection(_Event, frozen=True):
    """Void once the phone has lost this connection."""

    connection: str


class GoesOffline(_OfConnection, frozen=True, tag="goes_offline"):
    away_until: float


class FinishesTraining(_OfConnection, frozen=True, tag="finishes_training"):
    invite: Invite


Route = Literal["up", "down", "model"]


class Arrives(_OfConnection, frozen=True, tag="arrives"):
    route: Route
    """Not the topic, since a resumed run may have another id."""
    message: Message


class IsMissed(_Event, frozen=True, tag="is_missed"):
    """The keepalive of a lost phone runs out."""

    connection: str


Event = ComesOnline | GoesOffline | FinishesTraining | Arrives | IsMissed


class OnlinePhone(msgspec.Struct):
    machine: Phone
    leaves_at: float
    listens_for_model: bool = False
    uplink_free_at: float = 0.0
    downlink_free_at: float = 0.0
    model_data: bytes | None = None
    """While it trains."""
    training_since: float = 0.0


class OfflinePhones:
    """When each offline phone next comes online. These are most of a large fleet, so a journal stores them."""

    def __init__(self, rows: Iterable[Sequence[Any]] = ()) -> None:
        latest = {phone: (time, phone, sequence) for time, phone, sequence in rows}
        self.returns: list[tuple[float, str, int]] = [entry for entry in latest.values() if entry[0] is not None]
        """A heap, by (time, phone, sequence)."""
        heapq.heapify(self.returns)
        self.changed: dict[str, tuple[float, str, int] | None] = {}

    @property
    def size(self) -> int:
        return len(self.returns)

    def push(self, time: float, phone: str, sequence: int) -> None:
        self.changed[phone] = entry = (time, phone, sequence)
        heapq.heappush(self.returns, entry)

    def pop(self) -> tuple[float, str, int]:
        entry = heapq.heappop(self.returns)
        self.changed[entry[1]] = None
        return entry

    def soon(self, count: int) -> list[tuple[float, str, int]]:
        """Give about the next so many returns. Looking only at the top of the heap keeps that quick in any fleet."""
        return heapq.nsmallest(count, self.returns[: 16 * count])

    def rows(self, *, changed_only: bool) -> Iterator[Sequence[Any]]:
        """Give each phone's time, name and sequence. One that has come online since has no time."""
        if changed_only:
            return (entry or (None, phone, 0) for phone, entry in self.changed.items())
        return iter(self.returns)


class World(msgspec.Struct, dict=True):
    text_crc32: int
    fingerprint: Fingerprint | None = None
    """Of the files that gave this text, if they are people's own."""
    now: float = 0.0
    sequence: int = 0
    events: list[tuple[float, str, int, Event]] = []
    """A heap, by (time, sender, sequence)."""
    online: dict[str, OnlinePhone] = {}
    chars_computed: int = 0
    training_seconds: float = 0.0
    probe_error: float = 0.0
    """How far the quick estimate of accuracy was below the last full score."""
    had_model: dict[str, tuple[int, float]] = {}
    """By phone: for which assignment it got the model, and when. No message tells the coordinator this."""
    states: Listing = {}
    """The files in which phones keep the algorithm's state."""
    abandoned: dict[str, int] = {}
    """The assignment in which each phone went offline, until a round has counted it."""
    have_frozen: set[str] = set()
    """The phones that have downloaded the model's frozen tensors."""

    def __post_init__(self) -> None:
        self.offline = OfflinePhones()
        """Holds the `ComesOnline` events, except for those that a checkpoint of format 1 has among the others."""

    @property
    def next_event_at(self) -> float:
        returns = self.offline.returns
        return min(self.events[0][0] if self.events else math.inf, returns[0][0] if returns else math.inf)

    def schedule(self, time: float, sender: str, event: Event) -> int:
        self.sequence += 1
        if time < math.inf:
            heapq.heappush(self.events, (max(time, self.now), sender, self.sequence, event))
        return self.sequence

    def schedule_return(self, time: float, phone: str) -> None:
        self.sequence += 1
        if time < math.inf:
            self.offline.push(max(time, self.now), phone, self.sequence)

    def advance(self) -> tuple[int, Event]:
        returns = self.offline.returns
        if returns and (not self.events or returns[0] < self.events[0][:3]):
            self.now, phone, sequence = self.offline.pop()
            return sequence, ComesOnline(phone)
        self.now, _, sequence, event = heapq.heappop(self.events)
        return sequence, event

    def stop_training(self, phone: OnlinePhone) -> None:
        self.training_seconds += self.now - phone.training_since if phone.model_data else 0
        phone.model_data = None

    def still_connected(self, event: _OfConnection) -> OnlinePhone | None:
        phone = self.online.get(event.phone)
        return phone if phone and phone.machine.connection == event.connection else None
