"""Where the page is served: on loopback, or on the local network over HTTPS."""

import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trustme

from fedkeys.errors import InputError

# Reserved for documentation. Connecting a UDP socket sends nothing, and only picks the route.
_FAR_AWAY = ("192.0.2.1", 9)


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    origins: list[str]
    """Those by which a browser may name the server. The link has the first."""
    tls: ssl.SSLContext | None = None


def on_loopback(port: int) -> Listener:
    server = _listening("127.0.0.1", port)
    return Listener(server, [_origin("http", host, server) for host in ("127.0.0.1", "localhost")])


def on_lan(host: str | None, port: int, cert_file: Path | None, key_file: Path | None) -> Listener:
    """Listen with TLS, since a browser gives a page from another machine no cryptography without it."""
    host = host.lower() if host and host != "0.0.0.0" else _own_address()  # the link must name one address
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if cert_file is None:
        now = datetime.now(UTC)
        made = trustme.CA().issue_cert(host, not_before=now - timedelta(days=1), not_after=now + timedelta(days=30))
        made.configure_cert(tls)
    else:
        try:
            tls.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            cause = "it must be PEM, with its unencrypted key in it or in --key-file"
            cause = cause if isinstance(error, ssl.SSLError) else error.strerror or cause
            raise InputError(f"Can't use the certificate {cert_file}: {cause}.") from error
    server = _listening(host, port)
    return Listener(server, [_origin("https", host, server)], tls)


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Can't listen at {host}:{port}: {cause}. --host and --port choose where.") from error


def _origin(scheme: str, host: str, server: socket.socket) -> str:
    usual = ":443" if scheme == "https" else ":80"
    return f"{scheme}://{host}:{server.getsockname()[1]}".removesuffix(usual)


def _own_address() -> str:
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect(_FAR_AWAY)
        except OSError:
            raise InputError("This machine seems to be on no network. Give its address with --host.") from None
        return str(probe.getsockname()[0])
