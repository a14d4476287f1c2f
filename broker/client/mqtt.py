"""A paho connection driven by asyncio: MQTT 3.1.1, QoS 1, a clean session.

paho's own thread costs three descriptors and uses select(), which fails at a few hundred clients. Every
connection gets a new client, because an old one resends its unacknowledged messages and queues without bound.
"""

import asyncio
import math
import socket
import ssl
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from fedkeys.broker.client.acknowledgements import Acknowledgements
from fedkeys.broker.client.address import LOOPBACK, Address, Login
from fedkeys.broker.client.link import OnMessage, Will
from fedkeys.broker.client.owner import owners_login
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerError, BrokerHungUp, BrokerRefused
from fedkeys.broker.protocol.topics import is_model_topic
from fedkeys.errors import named

KEEPALIVE_SECONDS = 20
_CHECK_SECONDS = 1.0
# A pause this long in the bytes that come in means that no more are queued.
_QUIET_SECONDS = 1.5
_QOS = 1
_NO_TOPIC = "fedkeys/nothing"


@dataclass(frozen=True)
class MqttBroker:
    address: Address
    login: Login | None = None
    tls: ssl.SSLContext | None = None
    ours: bool = False
    """A simulation's own, on loopback: connecting takes no time, and its transport confirms every delivery itself."""

    async def dial(self, client_id: str, will: Will | None, on_message: OnMessage) -> "MqttLink":
        broker = self._as_owner()
        try:
            return await broker._dial(client_id, will, on_message)
        except BrokerRefused as refusal:
            if self._as_owner() != broker:
                raise BrokerAbsent(f"The broker at {self.address} has only just started.") from refusal
            raise

    def _as_owner(self) -> "MqttBroker":
        """Log in as the owner of a broker that this user started here, unless a password was given."""
        own = Address(LOOPBACK, self.address.port)  # as `localhost`, another user's socket on ::1 could answer
        is_here = self.address in (own, replace(own, host="localhost"))
        if is_here and not (self.login and self.login.password) and (login := owners_login(own.port)):
            return replace(self, address=own, login=login)
        return self

    async def _dial(self, client_id: str, will: Will | None, on_message: OnMessage) -> "MqttLink":
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True, reconnect_on_failure=False)
        client.max_inflight_messages_set(100)
        if will:
            client.will_set(will.topic, will.payload, _QOS, will.retain)
        if self.login:
            client.username_pw_set(self.login.username, self.login.password)
        if self.address.tls:
            client.tls_set_context(self.tls)
        try:
            connect = partial(client.connect, self.address.host, self.address.port, KEEPALIVE_SECONDS)
            if self.ours:
                connect()
            else:
                await asyncio.to_thread(connect)
        except OSError as error:
            raise self._explained(error) from error
        link = MqttLink(client, self, on_message)
        try:
            await link.accepted()
        except BaseException:
            link.abort()
            raise
        return link

    def _explained(self, error: OSError) -> BrokerError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return BrokerRefused(
                f"The certificate of {self.address} can't be trusted: {error.verify_message.rstrip('.')}. "
                f"Check the host name, and name its authority with {named('ca_file')}."
            )
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            return BrokerRefused(f"TLS with {self.address} failed: {error.reason}.")
        hung_up = self.address.tls and isinstance(error, ssl.SSLEOFError | ConnectionResetError)
        hint = " Is that port plain mqtt://?" if hung_up else ""
        return BrokerAbsent(f"No broker answers at {self.address}: {error.strerror or error}.{hint}")


class MqttLink:
    def __init__(self, client: Client, broker: MqttBroker, on_message: OnMessage) -> None:
        self._client, self._broker = client, broker
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._all_acknowledged = asyncio.Event()
        self._unacknowledged = Acknowledgements()
        self.own, self.throttled = broker.ours, False
        self._received_at = self._sign_of_life_at = -math.inf
        self._packet_ended = False
        self._writing = False
        # The broker's answers, by message id. 0 stands for the connection itself; None means that it ended.
        self._answers: dict[int, asyncio.Future[ReasonCode | None]] = {}

        def received(_client: Client, _data: Any, message: MQTTMessage) -> None:
            self._received_at, self._packet_ended = self._loop.time(), True
            self._loop.call_soon(on_message, message.topic, bytes(message.payload))

        client.on_message = received
        client.on_connect = lambda _client, _data, _flags, code, _properties: self._answer(0, code)
        client.on_subscribe = lambda _client, _data, mid, codes, _properties: self._answer(mid, codes[0])
        client.on_unsubscribe = lambda _client, _data, mid, *_: self._answer(mid, None)
        client.on_socket_close = lambda *_: self._end()
        sock = client.socket()
        if not isinstance(sock, socket.socket):
            raise self._hung_up()
        self._socket = sock
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(sock, self._read)
        self._timer = self._loop.call_soon(self._keep_alive)

    @property
    def lag(self) -> float:
        return self._unacknowledged.lag(self._loop.time())

    @property
    def busy(self) -> bool:
        return bool(self._unacknowledged) or self._loop.time() < self._received_at + _QUIET_SECONDS

    async def accepted(self) -> None:
        code = await self._answer_to(0)
        if code.is_failure:
            login = self._broker.login
            who = f"the login of {login.username!r}" if login else "a connection without a login"
            password = f"{named('password_file')} or FEDKEYS_PASSWORD"
            hint = "" if login and login.password else f" Give {named('username')}, and {password}."
            kind = BrokerAbsent if code.getName() == "Server unavailable" else BrokerRefused
            raise kind(f"The broker at {self._broker.address} refused {who}: {str(code).lower()}.{hint}")

    async def subscribe(self, topic: str) -> None:
        # NATS replicates each subscription at QoS 1, which takes seconds while a node is down. This one recurs.
        _, mid = self._client.subscribe(topic, 0 if is_model_topic(topic) else _QOS)
        self._write_when_ready()
        if (await self._answer_to(mid or 0)).is_failure:
            raise BrokerRefused(f"The broker at {self._broker.address} refused a subscription to {topic}.")

    def unsubscribe(self, topic: str) -> None:
        self._client.unsubscribe(topic)
        self._write_when_ready()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if self._ended.is_set() or self._unacknowledged.has_copy(topic, payload):
            return
        if self._broker.ours and not retain:
            self._client.publish(topic, payload)
        else:
            self._client.on_publish = lambda _client, _data, mid, *_: self._acknowledged(mid)
            mid = self._client.publish(topic, payload, _QOS, retain).mid
            self._unacknowledged.add(mid, topic, payload, self._loop.time())
            self._all_acknowledged.clear()
        self._write_when_ready()

    async def flush(self) -> None:
        if self._unacknowledged and not self._ended.is_set():
            await self._all_acknowledged.wait()
        if self._unacknowledged:
            raise self._hung_up()

    async def lost(self) -> None:
        await self._ended.wait()

    def close(self) -> None:
        if not self._ended.is_set():
            self._client.disconnect()
            self.abort()

    def abort(self) -> None:
        self._end()
        self._socket.close()

    def _hung_up(self) -> BrokerHungUp:
        hint = "a client certificate" if self._broker.address.tls else "mqtts://"
        return BrokerHungUp(f"The broker at {self._broker.address} hung up. Does it need {hint}?")

    async def _answer_to(self, mid: int) -> ReasonCode:
        if self._ended.is_set():
            raise self._hung_up()
        self._answers[mid] = self._loop.create_future()
        answer, asked_at = self._answers[mid], self._loop.time()
        while not (await asyncio.wait([answer], timeout=_CHECK_SECONDS))[0]:
            if self._unacknowledged.overdue(self._loop.time(), asked_at):
                self.abort()
                raise BrokerAbsent(f"{self._broker.address} doesn't answer as an MQTT broker does.")
        if (code := answer.result()) is None:
            raise self._hung_up()
        return code

    def _answer(self, mid: int, code: ReasonCode | None) -> None:
        self._packet_ended = True
        waiting = self._answers.pop(mid, None)
        if waiting and not waiting.done():
            waiting.set_result(code)

    def _acknowledged(self, mid: int) -> None:
        self._packet_ended = True
        self._unacknowledged.acknowledged(mid, self._loop.time())
        if not self._unacknowledged:
            self._client.on_publish = None  # paho builds costly arguments for it, even at QoS 0
            self._all_acknowledged.set()

    def _read(self) -> None:
        self._packet_ended = False
        try:
            self._client.loop_read()
            # TLS may have decrypted more than was read, and the loop can't see that.
            while isinstance(self._socket, ssl.SSLSocket) and not self._ended.is_set() and self._socket.pending():
                self._client.loop_read()
        except Exception:  # paho's parser raises all sorts on bytes that aren't MQTT
            self.abort()
        if not self._packet_ended:
            if self._loop.time() < self._received_at + _QUIET_SECONDS:  # a lone read is only the answer to a ping
                self._unacknowledged.receiving(self._loop.time())
            self._received_at = self._loop.time()
        self._write_when_ready()

    def _write(self) -> None:
        self._client.loop_write()
        self._write_when_ready()

    def _write_when_ready(self) -> None:
        wanted = self._client.want_write()
        if self._ended.is_set() or wanted == self._writing:
            return
        self._writing = wanted
        if wanted:
            self._loop.add_writer(self._socket, self._write)
        else:
            self._loop.remove_writer(self._socket)

    def _keep_alive(self) -> None:
        """Ping when it is due, and hang up on a broker that has stopped acknowledging."""
        self._timer = self._loop.call_later(_CHECK_SECONDS if self.busy else KEEPALIVE_SECONDS / 5, self._keep_alive)
        now = self._loop.time()
        if not self.own and self._unacknowledged.overdue(now):
            self.throttled = self._unacknowledged.overtaken_at < math.inf
            self.abort()
            return
        if not self.busy:
            self._client.loop_misc()
        elif now >= self._sign_of_life_at + KEEPALIVE_SECONDS:
            # paho would give up on a ping whose answer is only queued behind a slow transfer. Any packet will do.
            self._sign_of_life_at = now
            self._client.unsubscribe(_NO_TOPIC)
        self._write_when_ready()

    def _end(self) -> None:
        if self._ended.is_set():
            return
        self._ended.set()
        self._all_acknowledged.set()
        self._timer.cancel()
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        for mid in list(self._answers):
            self._answer(mid, None)
