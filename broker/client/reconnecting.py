"""A link that dials again whenever it is lost, with backoff and jitter, and subscribes again."""

import asyncio
import math
import random
from collections.abc import Callable, Iterable
from contextlib import suppress

from fedkeys.broker.client.link import Dial, Link, OnMessage, Will
from fedkeys.broker.client.pacing import Pacer
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerHungUp, BrokerRefused

_FIRST_WAIT = 0.2
_LONGEST_WAIT = 4.0
_REFUSAL_WAITS = (0.5, 1, 2, 4, 4, 4, 4)
_LOST = "The connection to the broker was lost."
_THROTTLED = "The broker dropped a message without a word, as if over a quota, so fewer are sent each second."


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
        client_id: str,
        topics: Iterable[str],
        on_message: OnMessage,
        *,
        will: Callable[[], Will | None] = lambda: None,
        on_up: Callable[[], None] = lambda: None,
        on_down: Callable[[BrokerAbsent], None] = lambda _: None,
        hang_ups_allowed: float = math.inf,
    ) -> None:
        """A broker that hangs up more often than allowed, without ever having accepted this link, is refusing it."""
        self._hang_ups_left = hang_ups_allowed
        self._dial, self._client_id, self._on_message = dial, client_id, on_message
        self._will, self._on_up, self._on_down = will, on_up, on_down
        self._topics = dict.fromkeys(topics)
        self._link: Link | None = None
        self._last_will: Will | None = None
        self._pacer, self._retains = Pacer(), True
        self.up = asyncio.Event()

    @property
    def own(self) -> bool:
        """Whether the broker is a simulation's own."""
        return bool(self._link and self._link.own)

    @property
    def lag(self) -> float:
        """Seconds by which the broker is behind with what was published."""
        return self._pacer.lag + self._link.lag if self._link else 0.0

    @property
    def busy(self) -> bool:
        """Whether a message is on its way, in either direction."""
        return bool(self._link and (self._link.busy or self._pacer.lag))

    async def connect(self) -> None:
        """Dial once, for those who would rather fail than wait."""
        self._last_will = self._will()
        self._link = link = await self._dial_with(self._last_will)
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

    async def _dial_with(self, will: Will | None) -> Link:
        """A broker that keeps no retained messages hangs up on a retained will. Then nothing is retained."""
        if will and will.retain:
            with suppress(BrokerHungUp):
                link, self._retains = await self._dial(self._client_id, will, self._on_message), True
                return link
            will, self._retains = will._replace(retain=False), False
        return await self._dial(self._client_id, will, self._on_message)

    async def keep_connected(self) -> None:
        """Dial whenever the link is down, until cancelled or refused with BrokerRefused."""
        wait = _FIRST_WAIT
        while True:
            try:
                if not self._link:
                    await self.connect()
                throttled = False
                if link := self._link:
                    await link.lost()
                    throttled = link.throttled
                self._pacer.throttled |= throttled
                self.abort()
                wait = _FIRST_WAIT
                self._on_down(BrokerAbsent(_THROTTLED if throttled else _LOST))
            except BrokerAbsent as error:
                self._hang_ups_left -= isinstance(error, BrokerHungUp)
                if self._hang_ups_left < 0:
                    raise BrokerRefused(str(error)) from error
                self._on_down(error)
            await asyncio.sleep(random.uniform(wait / 2, wait))
            wait = min(2 * wait, _LONGEST_WAIT)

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
            self._pacer.publish(self._link, topic, payload, retain and self._retains)

    async def flushed(self, seconds: float) -> bool:
        """Tell whether the broker confirmed, in time, everything published on this connection."""
        with suppress(BrokerAbsent, TimeoutError):
            async with asyncio.timeout(seconds):
                if link := self._link:
                    await self._pacer.emptied()
                    if link is not self._link:
                        return False
                    await link.flush()
                    return True
        return False

    def close(self) -> None:
        if self._link:
            self._link.close()
        self.abort()

    def abort(self) -> None:
        if self._link:
            self._link.abort()
            if self._last_will:
                self._pacer.count_retained(self._last_will.topic)
        self._link = None
        self._pacer.clear()
        self.up.clear()
