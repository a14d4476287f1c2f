"""Dial an MQTT broker, or a cluster of them. Clients spread over its nodes, and pass over any that doesn't answer."""

import asyncio
import math
import ssl
from dataclasses import dataclass, field
from hashlib import sha256
from time import monotonic

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from fedkeys.broker.client.address import Address, Login
from fedkeys.broker.client.link import OnMessage, Will
from fedkeys.broker.client.mqtt_link import CONNACK, QOS, MqttLink, hung_up
from fedkeys.broker.client.outbox import Quotas
from fedkeys.broker.client.owner import as_owner
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerError, BrokerHungUp, BrokerRefused
from fedkeys.errors import named

KEEPALIVE_SECONDS = 20
# A host that is switched off costs a timeout to try, so one client's failure spares the others for a while.
_SHUNNED_SECONDS = 15.0


@dataclass(frozen=True)
class MqttBroker:
    nodes: tuple[Address, ...]
    login: Login | None = None
    tls: ssl.SSLContext | None = None
    own: bool = False
    """A simulation's own, on loopback, so connecting takes no time."""
    quotas: Quotas = field(default_factory=Quotas)
    shunned_until: dict[Address, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for node in self.nodes:
            if self.login and self.login.password and node.can_be_overheard:
                raise BrokerRefused(
                    f"The password would cross the network to {node} in the clear. Use mqtts://, or a tunnel that "
                    "starts on this machine."
                )

    @property
    def url(self) -> str:
        return ",".join(map(str, self.nodes))

    async def dial(self, client_id: str, will: Will | None, on_message: OnMessage) -> MqttLink:
        """Try each node once. A refusal ends it, since the nodes share their logins."""
        failures: dict[Address, BrokerAbsent] = {}
        for node in sorted(self.nodes, key=lambda node: self._rank(node, client_id)):
            address, login = as_owner(node, self.login)
            try:
                return await self._connect(address, login, client_id, will, on_message)
            except BrokerAbsent as failure:
                self.shunned_until[node] = monotonic() + _SHUNNED_SECONDS
                failures[node] = failure
            except BrokerRefused:
                if as_owner(node, self.login) == (address, login):
                    raise
                failures[node] = BrokerAbsent(f"The broker at {node} has only just started.")
        kind = BrokerHungUp if all(isinstance(each, BrokerHungUp) for each in failures.values()) else BrokerAbsent
        raise kind(" ".join(str(failures[node]) for node in self.nodes))

    def _rank(self, node: Address, client_id: str) -> tuple[bool, bytes]:
        """Each client has an order of its own, so a lost node's clients spread over all the others."""
        return monotonic() < self.shunned_until.get(node, -math.inf), sha256(f"{client_id} {node}".encode()).digest()

    async def _connect(
        self, address: Address, login: Login | None, client_id: str, will: Will | None, on_message: OnMessage
    ) -> MqttLink:
        # A new client each time, because an old one resends its unacknowledged messages and queues without bound.
        client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True, reconnect_on_failure=False)
        client.max_inflight_messages_set(100)
        if will:
            client.will_set(will.topic, will.payload, QOS, will.retain)
            if will.topic in self.quotas.retained_at:  # the last connection's will was retained too
                self.quotas.retained_at[will.topic] = monotonic()
        if login:
            client.username_pw_set(login.username, login.password)
        if address.tls:
            client.tls_set_context(self.tls)
        try:
            if self.own:
                client.connect(address.host, address.port, KEEPALIVE_SECONDS)
            else:
                await asyncio.to_thread(client.connect, address.host, address.port, KEEPALIVE_SECONDS)
        except OSError as error:
            raise _unreachable(address, error) from error
        if not client.socket():
            raise hung_up(address)
        link = MqttLink(client, address, on_message, self.quotas, own=self.own)
        try:
            code = await link.answer_to(CONNACK)
            if code.is_failure:
                raise _refused(address, login, code)
        except BaseException:
            link.abort()
            raise
        return link


def _unreachable(address: Address, error: OSError) -> BrokerError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return BrokerRefused(
            f"The certificate of {address} can't be trusted: {error.verify_message.rstrip('.')}. "
            f"Check the host name, and name its authority with {named('ca_file')}."
        )
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
        return BrokerRefused(f"TLS with {address} failed: {error.reason}.")
    cut_off = address.tls and isinstance(error, ssl.SSLEOFError | ConnectionResetError)
    hint = " Is that port plain mqtt://?" if cut_off else ""
    return BrokerAbsent(f"No broker answers at {address}: {error.strerror or error}.{hint}")


def _refused(address: Address, login: Login | None, code: ReasonCode) -> BrokerError:
    who = f"the login of {login.username!r}" if login else "a connection without a login"
    refusal = f"The broker at {address} refused {who}: {str(code).lower()}."
    if not (login and login.password):
        refusal += f" Give {named('username')}, and {named('password_file')} or FEDKEYS_PASSWORD."
    return BrokerAbsent(refusal) if code.getName() == "Server unavailable" else BrokerRefused(refusal)
