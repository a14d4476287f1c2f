"""The embedded broker's process: amqtt on loopback, until its standard input closes.

amqtt ignores keepalives and has no access control worth the name, so it never listens on a network.
"""

import asyncio
import gc
import logging
import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from amqtt.broker import Broker
from amqtt.mqtt.puback import PubackPacket
from amqtt.mqtt.publish import PublishPacket

from fedkeys.broker.server.launch import EMBEDDED_TOPIC

# A subscriber that has stopped reading loses messages, as on any broker, and doesn't fill the memory.
_BACKLOG_BYTES = 128 << 20
_READ_AHEAD_BYTES = 1 << 20


class _Subscriptions(dict[str, list[tuple[Any, int]]]):
    """Knows its wildcards, and is cheap to print: amqtt formats it even with logging off."""

    def __init__(self) -> None:
        super().__init__()
        self.wildcards: set[str] = set()

    def __setitem__(self, topic: str, subscribers: list[tuple[Any, int]]) -> None:
        super().__setitem__(topic, subscribers)
        if "+" in topic or "#" in topic:
            self.wildcards.add(topic)

    def __iter__(self) -> Iterator[str]:
        """amqtt would go through them to send each new client the retained messages of everyone's subscriptions."""
        return iter(())

    def __repr__(self) -> str:
        return "<subscriptions>"


class _QuickBroker(Broker):  # type: ignore[misc]
    """Overrides private methods, which is why amqtt's version is pinned."""

    _subscriptions: _Subscriptions

    def __init__(self, port: int) -> None:
        listener = {"type": "tcp", "bind": f"127.0.0.1:{port}"}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        super().__init__({"listeners": {"default": listener}, "plugins": plugins, "session_expiry_interval": 5})
        self._subscriptions = _Subscriptions()
        self._topics_of: dict[str, set[str]] = {}

    @property
    def port(self) -> int:
        server: Any = self._servers["default"].instance
        return int(server.sockets[0].getsockname()[1])

    async def _initialize_client_session(self, reader: Any, *others: Any) -> Any:
        handler, session = await super()._initialize_client_session(reader, *others)
        reader._reader._limit = _READ_AHEAD_BYTES
        session.keep_alive = 0  # amqtt times every read, and then ignores the timeout
        handler.handle_publish = partial(self._relay, handler, handler.handle_publish)
        return handler, session

    async def _relay(self, handler: Any, original: Any, packet: Any) -> None:
        """The original passes each message through two queues and four tasks."""
        if packet.qos > 1:
            await original(packet)
            return
        if packet.retain_flag:
            await self.retain_message(handler.session, packet.topic_name, packet.data, packet.qos)
        await self._broadcast_message(handler.session, packet.topic_name, packet.data)
        if packet.qos and handler.writer:
            handler.writer.write(PubackPacket.build(packet.packet_id).to_bytes())

    async def add_subscription(self, subscription: tuple[str, int], session: Any) -> int:
        """Grant QoS 0. A clean session gets nothing twice, so acknowledging deliveries would only cost time."""
        self._topics_of.setdefault(session.client_id, set()).add(subscription[0])
        return int(await super().add_subscription((subscription[0], 0), session))

    async def _broadcast_message(self, session: Any, topic: Any, data: Any, force_qos: int | None = None) -> None:
        """The original scans every subscription, and formats every payload into a debug string."""
        packet = PublishPacket.build(topic, data, None, False, 0, False).to_bytes()
        patterns = [pattern for pattern in self._subscriptions.wildcards if self._matches(topic, pattern)]
        for pattern in [topic, *patterns]:
            for subscriber, _ in self._subscriptions.get(pattern, []):
                handler = self._get_handler(subscriber)
                if handler and handler.writer and subscriber.transitions.state == "connected":
                    transport = handler.writer._writer.transport
                    if not transport.is_closing() and transport.get_write_buffer_size() < _BACKLOG_BYTES:
                        transport.write(packet)

    async def _del_all_subscriptions(self, session: Any) -> None:
        """The original scans every subscription."""
        for topic in self._topics_of.pop(session.client_id, ()):
            if topic in self._subscriptions:
                self._del_subscription(topic, session)
                if not self._subscriptions[topic]:
                    del self._subscriptions[topic]


async def _serve(port: int) -> None:
    broker = _QuickBroker(port)
    await broker.start()
    await broker.retain_message(None, EMBEDDED_TOPIC, b"1", 0)
    gc.freeze()
    print(broker.port, flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    logging.disable()
    asyncio.new_event_loop().run_until_complete(_serve(int(sys.argv[1])))
    os._exit(0)  # amqtt's own shutdown waits for each client in turn
