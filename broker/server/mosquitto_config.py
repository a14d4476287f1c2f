"""Write a Mosquitto configuration in which a phone can speak only as itself, and hear only what is meant for it."""

import base64
import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from fedkeys.broker.protocol.topics import Topics

COORDINATOR_LOGIN = "coordinator"
FLEET_LOGIN = "fleet"
WATCHER_LOGIN = "watcher"
# Mosquitto's own default. The passwords are 144 random bits, so stretching them further adds nothing.
_ITERATIONS = 101


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    cert_file: Path | None = None
    key_file: Path | None = None
    client_ca_file: Path | None = None


def mosquitto_files(folder: Path, listener: Listener, phones: list[str]) -> dict[str, str]:
    """Make the text of each file, by name, for `folder`, which must be absolute."""
    names = [COORDINATOR_LOGIN, WATCHER_LOGIN, FLEET_LOGIN, *phones]
    passwords = {name: secrets.token_urlsafe(18) for name in names}
    return {
        "mosquitto.conf": _config(folder, listener),
        "acl": _acl(),
        "passwords": "".join(f"{name}:{_hashed(password)}\n" for name, password in passwords.items()),
        "coordinator.password": passwords[COORDINATOR_LOGIN] + "\n",
        "watcher.password": passwords[WATCHER_LOGIN] + "\n",
        "phones.logins": "".join(f"{name}:{passwords[name]}\n" for name in (FLEET_LOGIN, *phones)),
    }


def _config(folder: Path, listener: Listener) -> str:
    lines = [
        f"listener {listener.port} {listener.host}",
        "allow_anonymous false",
        f"password_file {folder / 'passwords'}",
        f"acl_file {folder / 'acl'}",
        "max_packet_size 262144",
        "set_tcp_nodelay true",
    ]
    if listener.cert_file:
        lines += [f"certfile {listener.cert_file}", f"keyfile {listener.key_file}"]
    if listener.client_ca_file:
        lines += [f"cafile {listener.client_ca_file}", "require_certificate true"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        lines += ["# These files are root's alone. To run as another user, chown them and name it here.", "user root"]
    return "\n".join(lines) + "\n"


def _acl() -> str:
    topics = Topics("+")
    public = (topics.status, topics.progress, topics.model)
    lines = [
        "# Patterns apply to every login. %u is the username, which a client can't choose as it can its id.",
        f"pattern write {topics.up('%u')}",
        f"pattern read {topics.down('%u')}",
        *(f"pattern read {topic}" for topic in public),
        f"\nuser {COORDINATOR_LOGIN}",
        f"topic read {topics.up('+')}",
        *(f"topic write {topic}" for topic in (topics.down("+"), *public)),
        f"topic readwrite {topics.claims}",
        f"\nuser {FLEET_LOGIN}",
        f"topic deny {topics.up('+')}",
        f"topic readwrite {topics.claims}",
        f"\nuser {WATCHER_LOGIN}",
        f"topic deny {topics.up('+')}",
    ]
    return "\n".join(lines) + "\n"


def _hashed(password: str) -> str:
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
