"""Carries a simulation's messages through the real broker, so that real delays and losses change nothing.

The simulation posts a message when it is sent, and collects it when it should arrive. Whatever else comes
in, such as duplicates and real wills, is ignored.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fedkeys.broker.client.link import Dial, Will
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.errors import BrokerAbsent
from fedkeys.errors import RunError, named

COORDINATOR = "coordinator"
FLEET = "fleet"
"""Receives each model once, for all the phones that are waiting for it."""
_WAITS = (0.5, 1, 1, 2, 2, 4, 4, 8, 8)


@dataclass(eq=False)
class Delivery:
    sender: str
    recipient: str
    topic: str
    payload: bytes
    arrival: asyncio.Event = field(default_factory=asyncio.Event)


class Transport:
    def __init__(self, dial: Dial) -> None:
        self._dial = dial
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._early: dict[str, asyncio.Task[None]] = {}
        self._expected: dict[tuple[str, str], list[Delivery]] = {}
        self.said_goodbye = False
        self.links: dict[str, ReconnectingLink] = {}

    def connect_early(self, party: str, topics: Iterable[str], will: Will) -> None:
        """Begin in the background what `connect` will be asked to do."""
        if party not in self._early:
            self._early[party] = asyncio.create_task(self._connect(party, topics, will, on_up=lambda: None))

    async def connect(
        self, party: str, topics: Iterable[str], will: Will | None, on_up: Callable[[], None] = lambda: None
    ) -> None:
        await (self._early.pop(party, None) or self._connect(party, topics, will, on_up))

    async def _connect(self, party: str, topics: Iterable[str], will: Will | None, on_up: Callable[[], None]) -> None:
        on_message = partial(self._arrived, party)
        link = ReconnectingLink(self._dial, party, topics, on_message, will=lambda: will, on_up=on_up)
        self.links[party] = link
        try:
            await link.connect()
        except BrokerAbsent:
            if party == COORDINATOR:  # the first to connect: the broker was never there
                raise
        self._keepers[party] = asyncio.create_task(link.keep_connected())

    def drop(self, party: str) -> None:
        self._keepers.pop(party).cancel()
        self.links.pop(party).abort()

    def close(self) -> None:
        for task in (*self._early.values(), *self._keepers.values()):
            task.cancel()
        for party, link in self.links.items():
            if party == COORDINATOR and not self.said_goodbye:
                link.abort()  # its will tells watchers
            link.close()

    def post(self, sender: str, recipient: str, topic: str, payload: bytes) -> Delivery:
        delivery = Delivery(sender, recipient, topic, payload)
        if recipient in self.links:
            self._expected.setdefault((recipient, topic), []).append(delivery)
        self._publish(sender, topic, payload)
        return delivery

    async def collect(self, delivery: Delivery) -> bytes:
        """Wait until these very bytes have come through the broker, and publish them again if they are lost."""
        for seconds in _WAITS:
            while not delivery.arrival.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(seconds):
                        await delivery.arrival.wait()
                ends = (self.links.get(party) for party in (delivery.sender, delivery.recipient))
                if not any(link and link.busy for link in ends):  # or else it may only be queued
                    break
            if delivery.arrival.is_set():
                return delivery.payload
            self._publish(delivery.sender, delivery.topic, delivery.payload)
        raise RunError(
            f"The broker delivered nothing on {delivery.topic} for {sum(_WAITS):.0f} seconds. Has it stopped, "
            f"or does its ACL forbid this? Continue with {named('resume', True)}."
        )

    def forget(self, delivery: Delivery) -> None:
        key = (delivery.recipient, delivery.topic)
        if delivery in self._expected.get(key, []):
            self._expected[key].remove(delivery)
            if not self._expected[key]:
                del self._expected[key]

    def _publish(self, sender: str, topic: str, payload: bytes) -> None:
        if link := self.links.get(sender):
            link.publish(topic, payload)

    def _arrived(self, party: str, topic: str, payload: bytes) -> None:
        for delivery in self._expected.get((party, topic), []):
            if delivery.payload == payload:
                delivery.arrival.set()
                self.forget(delivery)
                return
