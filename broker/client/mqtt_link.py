"""A paho connection driven by asyncio.

paho's own thread costs three descriptors and uses select(), which fails at a few hundred clients.
"""

import asyncio
import math
import socket
import ssl
from time import monotonic
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from fedkeys.broker.client.address import Address
from fedkeys.broker.client.link import OnMessage
from fedkeys.broker.client.outbox import THROTTLED_GAP, Outbox, Quotas
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerHungUp, BrokerRefused
from fedkeys.broker.protocol.topics import is_model_topic

QOS = 1
CONNACK = 0
"""Stands for the connection among the numbers of questions."""
_CHECK_SECONDS, _FLUSH_SECONDS = 1.0, 0.005
# A pause this long in the bytes that come in means that no more are queued.
_QUIET_SECONDS = 1.5
_NO_TOPIC = "fedkeys/nothing"
_LOST = "The connection to the broker was lost."
_THROTTLED = "The broker dropped a message without a word, as if over a quota, so fewer are sent each second."


class MqttLink:
    def __init__(self, client: Client, address: Address, on_message: OnMessage, quotas: Quotas, *, own: bool) -> None:
        self._client, self._address, self._quotas, self.own = client, address, quotas, own
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[str] = self._loop.create_future()
        self._answers: dict[int, asyncio.Future[ReasonCode]] = {}
        self._outbox = Outbox(self._send, Quotas(retained_gap=0) if own else quotas)
        self._received_at = self._sign_of_life_at = -math.inf
        self._packet_ended = self._writing = False

        def received(_client: Client, _data: Any, message: MQTTMessage) -> None:
            self._received_at, self._packet_ended = monotonic(), True
            self._loop.call_soon(on_message, message.topic, bytes(message.payload))

        client.on_message = received
        client.on_connect = lambda _client, _data, _flags, code, _properties: self._answered(CONNACK, code)
        client.on_subscribe = lambda _client, _data, number, codes, _properties: self._answered(number, codes[0])
        client.on_unsubscribe = lambda _client, _data, number, *_: self._answered(number)
        client.on_socket_close = lambda *_: self.abort()
        self._socket = cast(socket.socket, client.socket())
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = self._socket.fileno()  # given a socket, asyncio spends system calls on its repr
        self._loop.add_reader(self._descriptor, self._read)
        self._timer = self._loop.call_soon(self._keep_alive)

    @property
    def lag(self) -> float:
        return self._outbox.lag

    @property
    def busy(self) -> bool:
        return bool(self._outbox) or monotonic() < self._received_at + _QUIET_SECONDS

    async def answer_to(self, number: int) -> ReasonCode:
        answer: asyncio.Future[ReasonCode] = self._loop.create_future()
        self._answers[number] = answer
        either: list[asyncio.Future[Any]] = [answer, self._ended]
        asked_at = monotonic()
        while not answer.done():
            if self._ended.done():
                raise hung_up(self._address)
            if self._outbox.overdue(asked_at):
                self.abort()
                raise BrokerAbsent(f"{self._address} doesn't answer as an MQTT broker does.")
            await asyncio.wait(either, timeout=_CHECK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        return answer.result()

    async def subscribe(self, topic: str) -> None:
        # NATS replicates each subscription at QoS 1, which takes seconds while a node is down. This one recurs.
        _, number = self._client.subscribe(topic, 0 if is_model_topic(topic) else QOS)
        self._write_when_ready()
        code = await self.answer_to(number or 0)
        if code.is_failure:
            raise BrokerRefused(f"The broker at {self._address} refused a subscription to {topic}.")

    def unsubscribe(self, topic: str) -> None:
        self._client.unsubscribe(topic)
        self._write_when_ready()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if self._ended.done():
            return
        if self.own and not retain:  # a simulation confirms every delivery itself
            self._client.publish(topic, payload)
            self._write_when_ready()
        else:
            self._outbox.add(topic, payload, retain)

    async def flush(self) -> None:
        while self._outbox and not self._ended.done():
            await asyncio.sleep(_FLUSH_SECONDS)
        if self._ended.done():
            raise hung_up(self._address)

    async def lost(self) -> str:
        return await asyncio.shield(self._ended)

    def close(self) -> None:
        if not self._ended.done():
            self._client.disconnect()
            self.abort()

    def abort(self, why: str = _LOST) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
            self._timer.cancel()
            self._outbox.abandon()
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._socket.close()

    def _send(self, topic: str, payload: bytes, retain: bool) -> int:
        self._client.on_publish = lambda _client, _data, number, *_: self._answered(number)
        sent = self._client.publish(topic, payload, QOS, retain)
        self._write_when_ready()
        return sent.mid

    def _answered(self, number: int, code: ReasonCode | None = None) -> None:
        self._packet_ended = True
        if code is not None and number in self._answers:
            self._answers.pop(number).set_result(code)
        self._outbox.acknowledged(number)
        if not self._outbox:
            self._client.on_publish = None  # paho builds costly arguments for it, even at QoS 0

    def _read(self) -> None:
        self._packet_ended = False
        try:
            self._client.loop_read()
            # TLS may have decrypted more than was read, and the loop can't see that.
            while isinstance(self._socket, ssl.SSLSocket) and not self._ended.done() and self._socket.pending():
                self._client.loop_read()
        except Exception:  # paho's parser raises all sorts on bytes that aren't MQTT
            self.abort()
        if not self._packet_ended:  # a long message is coming in, behind which any answer has to wait
            if monotonic() < self._received_at + _QUIET_SECONDS:  # a lone read is only the answer to a ping
                self._outbox.moved_at = monotonic()
            self._received_at = monotonic()
        self._write_when_ready()

    def _write(self) -> None:
        self._client.loop_write()
        self._write_when_ready()

    def _write_when_ready(self) -> None:
        wanted = self._client.want_write()
        if self._ended.done() or wanted == self._writing:
            return
        self._writing = wanted
        if wanted:
            self._loop.add_writer(self._descriptor, self._write)
        else:
            self._loop.remove_writer(self._descriptor)

    def _keep_alive(self) -> None:
        """Ping when it is due, and hang up on a broker that has stopped acknowledging."""
        keepalive = self._client.keepalive
        self._timer = self._loop.call_later(_CHECK_SECONDS if self.busy else keepalive / 5, self._keep_alive)
        if not self.own and self._outbox.overdue():
            throttled = self._outbox.overtaken_at < math.inf
            if throttled:
                self._quotas.gap = THROTTLED_GAP
            self.abort(_THROTTLED if throttled else _LOST)
        elif not self.busy:
            self._client.loop_misc()
        elif monotonic() >= self._sign_of_life_at + keepalive:
            # paho would give up on a ping whose answer is only queued behind a slow transfer. Any packet will do.
            self._sign_of_life_at = monotonic()
            self._client.unsubscribe(_NO_TOPIC)
        self._write_when_ready()


def hung_up(address: Address) -> BrokerHungUp:
    hint = "a client certificate" if address.tls else "mqtts://"
    return BrokerHungUp(f"The broker at {address} hung up. Does it need {hint}?")
