"""A proxy on loopback that makes a good broker look like a slow link, or like a strict broker."""

import asyncio
import threading
import time
from contextlib import suppress
from typing import NamedTuple

_PUBLISH = 3
_PIECE_BYTES = 1_400


class Publish(NamedTuple):
    at: float
    connection: int
    topic: str
    size: int
    retain: bool


class Proxy:
    """`rate` is in bytes a second, for each connection and direction. What `swallows` picks gets no answer."""

    def __init__(self, broker, *, rate=None, swallows=lambda _publish: False):
        self._broker, self._rate, self._swallows = broker, rate, swallows
        self.published, self.swallowed, self.connections = [], [], 0
        self.bytes_out = self.bytes_in = 0

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)], daemon=True)
        self._thread.start()
        listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    def __str__(self):
        return f"mqtt://127.0.0.1:{self.port}"

    async def _serve(self, listening):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.port = server.sockets[0].getsockname()[1]
        listening.set()
        await self._stop.wait()
        server.close()

    async def _connect(self, from_client, to_client):
        self.connections += 1
        number = self.connections
        from_broker, to_broker = await asyncio.open_connection(self._broker.host, self._broker.port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(self._pump(from_client, to_broker, number), self._pump(from_broker, to_client, None))

    async def _pump(self, reader, writer, client):
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    header, body = await _packet(reader)
                    if not (client and header[0] >> 4 == _PUBLISH and self._judge(client, header, body)):
                        await self._pass_on(writer, header + body, client)
        finally:
            writer.close()

    def _judge(self, client, header, body):
        topic = body[2 : 2 + int.from_bytes(body[:2])].decode()
        publish = Publish(time.monotonic(), client, topic, len(body), bool(header[0] & 1))
        swallowed = self._swallows(publish)
        (self.swallowed if swallowed else self.published).append(publish)
        return swallowed

    async def _pass_on(self, writer, packet, client):
        step, due = max(_PIECE_BYTES, self._rate // 20) if self._rate else len(packet), time.monotonic()
        for start in range(0, len(packet), step):
            piece = packet[start : start + step]
            if self._rate:
                due += len(piece) / self._rate
                await asyncio.sleep(due - time.monotonic())
            writer.write(piece)
            await writer.drain()
            self.bytes_out += len(piece) if client else 0
            self.bytes_in += 0 if client else len(piece)


async def _packet(reader):
    header = await reader.readexactly(2)
    while header[-1] & 128:
        header += await reader.readexactly(1)
    return header, await reader.readexactly(sum((byte & 127) << 7 * place for place, byte in enumerate(header[1:])))
