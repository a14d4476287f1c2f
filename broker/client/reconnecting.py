"""A link that dials again whenever it is lost, with backoff and jitter, and subscribes again."""

import asyncio
import math
import random
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress

from fedkeys.broker.client.link import Dial, Link, OnMessage, Will
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerHungUp, BrokerRefused
from fedkeys.errors import InputError

_FIRST_WAIT = 0.2
_LONGEST_WAIT = 4.0
_REFUSAL_WAITS = (0.5, 1, 2, 4, 4, 4, 4)
_HANG_UPS_ALLOWED = 4

Note = Callable[[str], None]


async def _subscribe(link: Link, topic: str) -> None:
    """A NATS cluster refuses subscriptions while it elects a leader, so only a refusal that lasts is believed."""
    for wait in _REFUSAL_WAITS:
        with suppress(BrokerRefused):
            return await link.subscribe(topic)
        await asyncio.sleep(random.uniform(wait / 2, wait))
    return await link.subscribe(topic)


class ReconnectingLink:
    """Keeps a connection up. What is published while it is down is dropped, and the protocol asks again."""

    def __init__(
        self,
        dial: Dial,
        name: str,
        topics: Iterable[str],
        on_message: OnMessage,
        *,
        will: Callable[[], Will | None] = lambda: None,
        on_up: Callable[[], None] = lambda: None,
        note: Note | None = None,
    ) -> None:
        """A link with a `note` speaks for its program: it tells of outages, and takes hang-ups for a refusal."""
        self._dial, self._on_message, self._will, self._on_up, self._note = dial, on_message, will, on_up, note
        self._client_id = f"fedkeys-{secrets.token_hex(4)}-{name}"
        self._hang_ups_left = _HANG_UPS_ALLOWED if note else math.inf
        self._topics = dict.fromkeys(topics)
        self._link: Link | None = None
        self._error: Exception | None = None
        self._retains = True
        self.up = asyncio.Event()

    @property
    def own(self) -> bool:
        return bool(self._link and self._link.own)

    @property
    def lag(self) -> float:
        return self._link.lag if self._link else 0.0

    @property
    def busy(self) -> bool:
        return bool(self._link and self._link.busy)

    async def connect(self) -> Link:
        """Dial once, for those who would rather fail than wait."""
        self._link = link = await self._dial_with(self._will())
        try:
            subscribed: set[str] = set()
            while waiting := [topic for topic in self._topics if topic not in subscribed]:
                await _subscribe(link, waiting[0])
                subscribed.add(waiting[0])
        except BaseException:
            self.abort()
            raise
        self._hang_ups_left = math.inf
        self.up.set()
        self._on_up()
        return link

    async def _dial_with(self, will: Will | None) -> Link:
        """A broker that keeps no retained messages hangs up on a retained will. Then nothing is retained."""
        self._retains = True
        if will and will.retain:
            with suppress(BrokerHungUp):
                return await self._dial(self._client_id, will, self._received)
            will, self._retains = will._replace(retain=False), False
        return await self._dial(self._client_id, will, self._received)

    async def keep_connected(self) -> None:
        """Dial whenever the link is down, until it is cancelled, refused with BrokerRefused, or given up."""
        wait = _FIRST_WAIT
        while True:
            try:
                link = self._link or await self.connect()
                trouble = "" if self._error else await link.lost()
                self.abort()
                wait = _FIRST_WAIT
            except BrokerAbsent as error:
                trouble = str(error)
                self._hang_ups_left -= isinstance(error, BrokerHungUp)
            if self._error or self._hang_ups_left < 0:
                raise self._error or BrokerRefused(trouble)
            if self._note:
                self._note(f"{trouble} Waiting for it.")
            await asyncio.sleep(random.uniform(wait / 2, wait))
            wait = min(2 * wait, _LONGEST_WAIT)

    def give_up(self, error: Exception) -> None:
        """Hang up, and have `keep_connected` raise an error that came up in a callback."""
        self._error = error
        self.abort()

    def _received(self, topic: str, payload: bytes) -> None:
        try:
            self._on_message(topic, payload)
        except InputError as error:
            self.give_up(error)

    async def subscribe(self, topic: str) -> None:
        self._topics[topic] = None
        if self._link and self.up.is_set():
            with suppress(BrokerAbsent):
                await _subscribe(self._link, topic)

    def unsubscribe(self, topic: str) -> None:
        self._topics.pop(topic, None)
        if self._link:
            self._link.unsubscribe(topic)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if self._link:
            self._link.publish(topic, payload, retain=retain and self._retains)

    async def flushed(self, seconds: float) -> bool:
        """Tell whether the broker confirmed, in time, everything published on this connection."""
        with suppress(BrokerAbsent, TimeoutError):
            if self._link:
                await asyncio.wait_for(self._link.flush(), seconds)
                return True
        return False

    def close(self) -> None:
        if self._link:
            self._link.close()
        self.abort()

    def abort(self) -> None:
        if self._link:
            self._link.abort()
        self._link = None
        self.up.clear()
