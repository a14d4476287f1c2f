"""One broker or several that share their topics. Clients spread over them, and pass over any that doesn't answer."""

import math
import ssl
import time
from dataclasses import dataclass, field
from hashlib import sha256

from fedkeys.broker.client.address import Address, Login
from fedkeys.broker.client.link import Link, OnMessage, Will
from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.protocol.errors import BrokerAbsent, BrokerHungUp, BrokerRefused

# A host that is switched off costs a timeout to try, so one client's failure spares the others for a while.
_SHUNNED_SECONDS = 15.0


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Address, ...]
    login: Login | None = None
    tls: ssl.SSLContext | None = None
    shunned_until: dict[Address, float] = field(default_factory=dict, repr=False, compare=False)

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

    async def dial(self, client_id: str, will: Will | None, on_message: OnMessage) -> Link:
        """Try each node once. A refusal ends it, since the nodes share their logins."""
        failures: dict[Address, BrokerAbsent] = {}
        for node in self._order_for(client_id):
            try:
                return await MqttBroker(node, self.login, self.tls).dial(client_id, will, on_message)
            except BrokerAbsent as failure:
                self.shunned_until[node] = time.monotonic() + _SHUNNED_SECONDS
                failures[node] = failure
        kind = BrokerHungUp if all(isinstance(each, BrokerHungUp) for each in failures.values()) else BrokerAbsent
        raise kind(" ".join(str(failures[node]) for node in self.nodes))

    def _order_for(self, client_id: str) -> list[Address]:
        """Each client has an order of its own, so a lost node's clients spread over all the others."""
        now = time.monotonic()

        def rank(node: Address) -> tuple[bool, bytes]:
            return now < self.shunned_until.get(node, -math.inf), sha256(f"{client_id} {node}".encode()).digest()

        return sorted(self.nodes, key=rank)
