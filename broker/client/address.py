"""Where a broker is, and how to prove who we are."""

import ssl
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from fedkeys.broker.protocol.errors import BrokerRefused
from fedkeys.errors import named, trying_to

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 18830
DEFAULT_URL = f"mqtt://{LOOPBACK}:{DEFAULT_PORT}"
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, url: str) -> "Address":
        # The URL isn't quoted in these messages: it may hold a password.
        if "@" in url:
            raise BrokerRefused(
                "A broker's URL can't hold a login, because URLs are shown and stored. "
                f"Use {named('username')}, with FEDKEYS_PASSWORD or {named('password_file')}."
            )
        try:
            parts = urlsplit(url)
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            raise BrokerRefused("The broker's URL needs a valid host, and a port from 1 to 65535.") from None
        if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/") or parts.query or port == 0:
            raise BrokerRefused(
                f"{named('broker')} takes mqtt[s]://HOST:PORT. Only `run` also takes embedded, mosquitto or memory."
            )
        return cls(parts.hostname, port or _PORTS[parts.scheme], tls=parts.scheme == "mqtts")

    @property
    def can_be_overheard(self) -> bool:
        """Whether what is sent there leaves this machine unencrypted."""
        try:
            is_local = ip_address(self.host).is_loopback
        except ValueError:
            is_local = self.host == "localhost"
        return not (self.tls or is_local)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def parse_addresses(urls: str) -> tuple[Address, ...]:
    """Parse one URL, or those of a cluster's nodes with commas between them."""
    # A password may hold a comma, and a login is the fault to name.
    addresses = tuple(dict.fromkeys(Address.parse(url.strip()) for url in ([urls] if "@" in urls else urls.split(","))))
    if len({address.tls for address in addresses}) > 1:
        raise BrokerRefused(
            f"{named('broker')} mixes mqtts:// and mqtt://, so losing a node could turn encryption off."
        )
    return addresses


@dataclass(frozen=True)
class Login:
    username: str
    password: str | None = field(default=None, repr=False)


def tls_context(ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext:
    """Set TLS up to check the broker's certificate and name: against `ca_file`, or the system's authorities."""
    with trying_to(f"use {ca_file} as {named('ca_file')}", BrokerRefused):
        context = ssl.create_default_context(cafile=ca_file)
    if key_file and not cert_file:
        raise BrokerRefused(f"{named('key_file')} needs {named('cert_file')}.")
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password=b"")
        except OSError as error:
            raise BrokerRefused(
                f"Can't use {cert_file} as {named('cert_file')}: it takes PEM, and its unencrypted key "
                f"({error.strerror})."
            ) from error
    return context
