"""Start a broker as a child process that ends with its parent, however the parent ends."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from fedkeys.broker.client.address import LOOPBACK, Address
from fedkeys.broker.client.owner import left_for_owner
from fedkeys.broker.protocol.errors import BrokerRefused
from fedkeys.broker.server.mosquitto_config import owners_files, write_privately
from fedkeys.errors import named

# Windows has no sessions or process groups of the POSIX kind, and ignores a request for one.
NO_CTRL_C_ON_WINDOWS: int = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
_START_SECONDS = 30
# The most open files that macOS is sure to grant, whatever it says its limit is.
_OPEN_MAX = 10_240


@dataclass(frozen=True)
class RunningBroker:
    address: Address
    password: str = field(repr=False)
    """Its owner's. It is empty if anyone may join."""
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
def embedded_broker(port: int = 0, *, for_anyone: bool = False) -> Iterator[RunningBroker]:
    """Start the embedded broker on loopback, for this user's programs or for anyone on this machine."""
    password = "" if for_anyone else secrets.token_urlsafe(18)
    with _child("fedkeys.broker.server.embedded", str(port and _free_port(port))) as process:
        assert process.stdin and process.stdout
        if not (announced := process.stdout.readline()):
            raise _DidNotStart
        address = Address(LOOPBACK, int(announced))
        with left_for_owner(address.port, password):
            process.stdin.write(f"{password}\n".encode())
            process.stdin.flush()
            yield RunningBroker(address, password, process)


def find_mosquitto() -> str | None:
    search_path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"])
    return shutil.which("mosquitto", path=search_path)


@contextmanager
def mosquitto_broker(port: int = 0, *, for_anyone: bool = False) -> Iterator[RunningBroker]:
    """Start Mosquitto on loopback, for this user's programs or for anyone on this machine."""
    program = find_mosquitto()
    if not program:
        raise BrokerRefused(
            "Mosquitto isn't installed. Install it (apt or brew install mosquitto), or use the embedded broker."
        )
    address = Address(LOOPBACK, _free_port(port))
    password = "" if for_anyone else secrets.token_urlsafe(18)
    with tempfile.TemporaryDirectory(prefix="fedkeys-") as name:
        folder = Path(name)
        write_privately(folder, owners_files(folder, address.port, password))
        with (
            left_for_owner(address.port, password),
            _child("fedkeys.broker.server.guard", program, "-c", str(folder / "mosquitto.conf")) as process,
        ):
            _wait_until_listening(address, process)
            shutil.rmtree(folder)  # now, so that a killed parent leaves nothing behind
            yield RunningBroker(address, password, process)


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
            f"Raise it (ulimit -n {wanted}), or use fewer {named('devices')}."
        )
