"""Mosquitto's configuration: for one user on loopback, or with a login and an ACL for each phone."""

import base64
import hashlib
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from fedkeys.broker.client.address import LOOPBACK
from fedkeys.broker.client.owner import OWNER
from fedkeys.broker.protocol import limits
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
    """Make the files for `folder`, which must be absolute. A phone speaks only as itself, and hears only its own."""
    names = [COORDINATOR_LOGIN, WATCHER_LOGIN, FLEET_LOGIN, *phones]
    passwords = {name: secrets.token_urlsafe(18) for name in names}
    rules = [f"password_file {folder / 'passwords'}", f"acl_file {folder / 'acl'}", "max_packet_size 262144"]
    return {
        "mosquitto.conf": _config(listener, ["allow_anonymous false", *rules]),
        "acl": _acl(),
        "passwords": "".join(f"{name}:{_hashed(password)}\n" for name, password in passwords.items()),
        "coordinator.password": passwords[COORDINATOR_LOGIN] + "\n",
        "watcher.password": passwords[WATCHER_LOGIN] + "\n",
        "phones.logins": "".join(f"{name}:{passwords[name]}\n" for name in (FLEET_LOGIN, *phones)),
    }


def owners_files(folder: Path, port: int, password: str) -> dict[str, str]:
    """Make the files for a broker on loopback that asks for its owner's password, unless that is empty."""
    listener = Listener(LOOPBACK, port)
    if not password:
        return {"mosquitto.conf": _config(listener, ["log_type error", "allow_anonymous true"])}
    rules = ["log_type error", "allow_anonymous false", f"password_file {folder / 'passwords'}"]
    return {"mosquitto.conf": _config(listener, rules), "passwords": f"{OWNER}:{_hashed(password)}\n"}


def write_privately(folder: Path, files: dict[str, str]) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).touch(0o600)
        (folder / name).write_text(text, encoding="utf-8")


def _config(listener: Listener, rules: list[str]) -> str:
    lines = [
        f"listener {listener.port} {listener.host}",
        *rules,
        "set_tcp_nodelay true",
        "# A large fleet checks in all at once, and the default queue would drop all but a thousand of them.",
        f"max_queued_messages {limits.INBOX_MESSAGES}",
        f"max_queued_bytes {128 << 20}",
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
