"""A broker without sockets. It carries the same bytes on the same topics, with wills and retained messages."""

import asyncio
from collections import defaultdict
from functools import lru_cache

from fedkeys.broker.client.link import OnMessage, Will


@lru_cache(maxsize=4_096)
def _matches(pattern: str, topic: str) -> bool:
    """Tell whether a subscription covers a topic. As in MQTT, no wildcard stands for a first level with `$`."""
    if topic.startswith("$") and pattern.startswith(("+", "#")):
        return False
    wanted, levels = pattern.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(each in ("+", level) for each, level in zip(wanted, levels, strict=True))


class MemoryBroker:
    def __init__(self) -> None:
        self._exact: dict[str, set[MemoryLink]] = defaultdict(set)
        self._wildcards: dict[str, set[MemoryLink]] = defaultdict(set)
        self._retained: dict[str, bytes] = {}

    async def dial(self, client_id: str, will: Will | None, on_message: OnMessage) -> "MemoryLink":
        return MemoryLink(self, will, on_message)

    def subscribers(self, topic: str) -> set["MemoryLink"]:
        return (self._wildcards if "+" in topic or "#" in topic else self._exact)[topic]

    def unsubscribe(self, topic: str, link: "MemoryLink") -> None:
        links = self.subscribers(topic)
        links.discard(link)
        if not links:  # or a topic would stay for every phone that was ever online
            self._exact.pop(topic, None)

    def retained(self, topic: str) -> list[tuple[str, bytes]]:
        return [(name, payload) for name, payload in self._retained.items() if _matches(topic, name)]

    def route(self, topic: str, payload: bytes, retain: bool) -> None:
        if retain and payload:
            self._retained[topic] = payload
        elif retain:
            self._retained.pop(topic, None)
        matching = (links for pattern, links in self._wildcards.items() if _matches(pattern, topic))
        for link in self._exact.get(topic, set()).union(*matching):
            link.deliver(topic, payload)


class MemoryLink:
    own, busy, lag = True, False, 0.0

    def __init__(self, broker: MemoryBroker, will: Will | None, on_message: OnMessage) -> None:
        self._broker, self._will, self._on_message = broker, will, on_message
        self._topics: set[str] = set()
        self._ended = asyncio.Event()

    def deliver(self, topic: str, payload: bytes) -> None:
        asyncio.get_running_loop().call_soon(self._on_message, topic, payload)

    async def subscribe(self, topic: str) -> None:
        for name, payload in self.listen(topic):
            self.deliver(name, payload)

    def listen(self, topic: str) -> list[tuple[str, bytes]]:
        """Subscribe, and give the retained messages that match."""
        self._topics.add(topic)
        self._broker.subscribers(topic).add(self)
        return self._broker.retained(topic)

    def unsubscribe(self, topic: str) -> None:
        self._topics.discard(topic)
        self._broker.unsubscribe(topic, self)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if not self._ended.is_set():
            self._broker.route(topic, payload, retain)

    async def flush(self) -> None:
        await asyncio.sleep(0)

    async def lost(self) -> str:
        await self._ended.wait()
        return "The link was closed."

    def close(self) -> None:
        for topic in list(self._topics):
            self.unsubscribe(topic)
        self._ended.set()

    def abort(self) -> None:
        if self._will:
            self.publish(self._will.topic, self._will.payload, retain=self._will.retain)
        self.close()
