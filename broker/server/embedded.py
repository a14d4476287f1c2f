"""The embedded broker's process: MQTT 3.1.1 on loopback, until its standard input closes.

It puts sockets in front of the memory broker. It has one password, and no TLS, keepalives or stored sessions, so it
never listens on a network. It delivers at QoS 0, since a clean session gets nothing twice, and acknowledging is slow.
"""

import asyncio
import hmac
import socket
import sys
from enum import IntEnum
from io import BytesIO

from fedkeys.broker.client.address import LOOPBACK
from fedkeys.broker.client.link import Will
from fedkeys.broker.client.memory import MemoryBroker, MemoryLink

# A subscriber that has stopped reading loses messages, as on any broker, and doesn't fill the memory.
_BACKLOG_BYTES = 128 << 20
_WAITING_CONNECTIONS = 2_000
_UNACCEPTABLE_VERSION, _NOT_AUTHORISED = 1, 5
# Every connection reads into this, where asyncio would allocate as much for each read.
_JUST_READ = memoryview(bytearray(1 << 18))


class _Kind(IntEnum):
    CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP = range(1, 8)
    SUBSCRIBE, SUBACK, UNSUBSCRIBE, UNSUBACK, PINGREQ, PINGRESP, DISCONNECT = range(8, 15)


class _Body(BytesIO):
    """Reads the fields of a packet, and raises ValueError if it is cut short."""

    def take(self, size: int) -> bytes:
        if len(data := self.read(size)) < size:
            raise ValueError("the packet is cut short")
        return data

    def field(self) -> bytes:
        return self.take(int.from_bytes(self.take(2)))

    def topic(self) -> str:
        if not (topic := self.field().decode()) or "+" in topic or "#" in topic:
            raise ValueError("only a subscription may hold a wildcard")
        return topic

    def filters(self, spare: int) -> list[str]:
        """Read topic filters to the end, skipping so many bytes after each."""
        filters = []
        while self.tell() < self.getbuffer().nbytes:
            filters.append(self.field().decode())
            self.take(spare)
        return filters


def _extent(data: bytearray) -> tuple[int, int] | None:
    """Find where the body of the first packet starts and ends, once all of it has come."""
    size = 0
    for place, digit in enumerate(data[1:5]):
        size += (digit & 127) << 7 * place
        if digit < 128:
            start = place + 2
            return (start, start + size) if len(data) >= start + size else None
    if len(data) >= 5:
        raise ValueError("a length has four bytes at most")
    return None


class _Connection(asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(self, broker: MemoryBroker, by_client_id: dict[bytes, "_Connection"], password: bytes) -> None:
        self._broker, self._by_client_id, self._password = broker, by_client_id, password
        self._unread, self._client_id = bytearray(), b""
        self._link: MemoryLink | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        # Otherwise a small message waits 40 ms for the last one's ACK. asyncio sets this only on listeners of its own.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def connection_lost(self, error: Exception | None) -> None:
        self._hang_up()

    def get_buffer(self, sizehint: int) -> memoryview:
        return _JUST_READ

    def buffer_updated(self, nbytes: int) -> None:
        self._unread += _JUST_READ[:nbytes]
        try:
            while not self._transport.is_closing() and (extent := _extent(self._unread)):
                start, end = extent
                first, body = self._unread[0], _Body(memoryview(self._unread)[start:end])
                del self._unread[:end]
                self._handle(_Kind(first >> 4), first & 15, body)
        except ValueError:
            self._hang_up()

    def _handle(self, kind: _Kind, flags: int, body: _Body) -> None:
        match kind, self._link:
            case _Kind.CONNECT, None:
                self._connect(body)
            case _Kind.PUBLISH, MemoryLink() as link:
                topic, qos = body.topic(), flags >> 1 & 3
                number = body.take(2 if qos else 0)
                link.publish(topic, body.read(), retain=bool(flags & 1))
                if qos:
                    self._send(_Kind.PUBACK if qos == 1 else _Kind.PUBREC, number)
            case _Kind.PUBREL, MemoryLink():
                self._send(_Kind.PUBCOMP, body.take(2))
            case _Kind.SUBSCRIBE, MemoryLink() as link:
                number, filters = body.take(2), body.filters(spare=1)
                self._send(_Kind.SUBACK, number, bytes(len(filters)))
                for each in filters:
                    for topic, payload in link.listen(each):
                        self._deliver(topic, payload, retained=True)
            case _Kind.UNSUBSCRIBE, MemoryLink() as link:
                self._send(_Kind.UNSUBACK, body.take(2))
                for each in body.filters(spare=0):
                    link.unsubscribe(each)
            case _Kind.PINGREQ, MemoryLink():
                self._send(_Kind.PINGRESP)
            case _Kind.DISCONNECT, MemoryLink() as link:
                link.close()
                self._hang_up()
            case _:
                raise ValueError("no client sends that packet now")

    def _connect(self, body: _Body) -> None:
        if (body.field(), body.take(1)) != (b"MQTT", b"\4"):
            self._send(_Kind.CONNACK, bytes([0, _UNACCEPTABLE_VERSION]))
            raise ValueError("only MQTT 3.1.1 is spoken here")
        flags, self._client_id = body.take(3)[0], body.field()
        will = Will(body.topic(), body.field(), retain=bool(flags & 32)) if flags & 4 else None
        login = [body.field() for present in (128, 64) if flags & present]
        if self._password and not (len(login) == 2 and hmac.compare_digest(login[1], self._password)):
            self._send(_Kind.CONNACK, bytes([0, _NOT_AUTHORISED]))
            raise ValueError("the password is wrong")
        if self._client_id:
            if earlier := self._by_client_id.get(self._client_id):
                earlier._hang_up()
            self._by_client_id[self._client_id] = self
        self._link = MemoryLink(self._broker, will, self._deliver)
        self._send(_Kind.CONNACK, bytes(2))

    def _deliver(self, topic: str, payload: bytes, *, retained: bool = False) -> None:
        if self._transport.get_write_buffer_size() < _BACKLOG_BYTES:
            name = topic.encode()
            self._send(_Kind.PUBLISH, len(name).to_bytes(2), name, payload, flags=retained)

    def _send(self, kind: _Kind, *parts: bytes, flags: int = 0) -> None:
        header, size = bytearray([kind << 4 | flags]), sum(map(len, parts))
        while size > 127:
            header.append(size & 127 | 128)
            size >>= 7
        if not self._transport.is_closing():
            self._transport.write(b"".join([header, bytes([size]), *parts]))

    def _hang_up(self) -> None:
        """End the connection. Its will fires, unless the client has said goodbye."""
        self._transport.abort()
        if self._link:
            self._link.abort()
        if self._by_client_id.get(self._client_id) is self:
            del self._by_client_id[self._client_id]


async def _serve(listener: socket.socket, password: bytes) -> None:
    broker, by_client_id = MemoryBroker(), dict[bytes, _Connection]()
    await asyncio.get_running_loop().create_server(
        lambda: _Connection(broker, by_client_id, password), sock=listener, backlog=_WAITING_CONNECTIONS
    )
    await asyncio.to_thread(sys.stdin.buffer.read)


if __name__ == "__main__":
    listener = socket.create_server((LOOPBACK, int(sys.argv[1])), backlog=_WAITING_CONNECTIONS)
    print(listener.getsockname()[1], flush=True)
    # Nobody is answered until the password has come, by when the owner can find it. An empty line lets everyone in.
    if line := sys.stdin.buffer.readline():
        asyncio.run(_serve(listener, line.strip()))
