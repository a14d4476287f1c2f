"""Start a broker as a child process that ends with its parent, however the parent ends."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fedkeys.broker.client.address import Address
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import BrokerRefused

LOOPBACK = "127.0.0.1"
EMBEDDED_CONNECTIONS = 2_000
# Retained on the embedded broker, so that a fleet which has only its URL can tell what it is.
EMBEDDED_TOPIC = "fedkeys-embedded-broker"
# Windows has no sessions or process groups of the POSIX kind, and ignores a request for one.
NO_CTRL_C_ON_WINDOWS: int = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
_START_SECONDS = 30
# The most open files that macOS is sure to grant, whatever it says its limit is.
_OPEN_MAX = 10_240


@dataclass(frozen=True)
class RunningBroker:
    address: Address
    process: subprocess.Popen[bytes]


@contextmanager
def _child(module: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    with tempfile.TemporaryFile() as log:
        command = [sys.executable, "-P", "-m", module, *arguments]
        # A session of its own keeps Ctrl-C away, so the parent can still say goodbye through the broker.
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
            creationflags=NO_CTRL_C_ON_WINDOWS,
        ) as process:
            try:
                yield process
            except _DidNotStart:
                log.seek(0)
                last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
                raise BrokerRefused(f"The broker didn't start. {''.join(last_words)}") from None


class _DidNotStart(Exception):
    pass


def _free_port(port: int) -> int:
    try:
        with socket.create_server((LOOPBACK, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        reason = (error.strerror or "").partition(" (while")[0].lower()
        raise BrokerRefused(f"Can't listen on port {port}: {reason}. Choose another with --port.") from error


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[RunningBroker]:
    with _child("fedkeys.broker.server.embedded", str(port and _free_port(port))) as process:
        announced = process.stdout.readline() if process.stdout else b""
        if not announced:
            raise _DidNotStart
        yield RunningBroker(Address(LOOPBACK, int(announced)), process)


def find_mosquitto() -> str | None:
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"])
    return shutil.which("mosquitto", path=search_path)


@contextmanager
def mosquitto_broker(port: int = 0) -> Iterator[RunningBroker]:
    """Start Mosquitto on loopback, open to anyone on this machine."""
    program = find_mosquitto()
    if not program:
        raise BrokerRefused(
            "Mosquitto isn't installed. Install it (apt or brew install mosquitto), or use the embedded broker."
        )
    address = Address(LOOPBACK, _free_port(port))
    with tempfile.TemporaryDirectory(prefix="fedkeys-") as folder:
        config = Path(folder, "mosquitto.conf")
        config.write_text(
            f"listener {address.port} {LOOPBACK}\nallow_anonymous true\nset_tcp_nodelay true\nlog_type error\n"
            # A large fleet checks in all at once, and the default queue would drop all but a thousand of them.
            f"max_queued_messages {limits.INBOX_MESSAGES}\nmax_queued_bytes {128 << 20}\n",
            encoding="utf-8",
        )
        with _child("fedkeys.broker.server.guard", program, "-c", str(config)) as process:
            _wait_until_listening(address, process)
            shutil.rmtree(folder)  # now, so that a killed parent leaves nothing behind
            yield RunningBroker(address, process)


LAUNCHERS = {"embedded": embedded_broker, "mosquitto": mosquitto_broker}


def _wait_until_listening(address: Address, process: subprocess.Popen[bytes]) -> None:
    give_up = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < give_up:
        with suppress(OSError), socket.create_connection((address.host, address.port), timeout=1):
            return
        time.sleep(0.02)
    raise _DidNotStart


def allow_connections(count: int | None) -> None:
    """Raise this process's limit on open files, which its children inherit, or say how to. None: all it may."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return
    # macOS starts at 256, and refuses much that its hard limit seems to allow.
    for wanted in [count + 128] if count else [_OPEN_MAX if hard == resource.RLIM_INFINITY else hard, _OPEN_MAX]:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return
    if count:
        limit = f"the limit is {hard}" if 0 <= hard < wanted else "the system allows fewer"
        raise BrokerRefused(
            f"{count} connections need {wanted} open files, and {limit}. "
            f"Raise it (ulimit -n {wanted}), or use fewer --devices."
        )
