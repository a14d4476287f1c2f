"""Join a Ray cluster, or start a Ray on this machine that keeps to itself."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fedkeys.errors import InputError, RunError

_LOCAL_ACTORS = 8
# One for the whole process, because Ray keeps the first token that it sees.
_TOKEN = secrets.token_hex(32)
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def private_environment(home: Path) -> dict[str, str]:
    """For Ray's processes: report nothing, ask nobody, and listen on loopback. `home` is an empty folder."""
    # Without this file in its home, Ray asks the clouds' metadata addresses where it runs, even with usage stats off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, it chooses loopback on Linux too
    }


@contextmanager
def ray_session(where: str) -> Iterator[Any]:
    """The `ray` module, connected. A local Ray ends with the thread that enters this."""
    with ExitStack() as stack:
        if where == "ray":
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedkeys-")))
            # Ray's workers import from the current folder first, where a checkout would hide the installed fedkeys.
            with _environment(private_environment(home)), chdir(home):
                cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
                ray = _init("local", num_cpus=min(cores, _LOCAL_ACTORS), include_dashboard=False)
        else:
            _knock(where)
            ray = _init(where)
        stack.callback(ray.shutdown)
        yield ray


def last_line(error: BaseException) -> str:
    """Ray's errors hold the whole remote traceback."""
    return "".join(str(error).strip().splitlines()[-1:]) or type(error).__name__


def _init(address: str, **options: Any) -> Any:
    import ray  # only now, since it reads its environment when it is imported

    if ray.is_initialized():
        raise InputError("This process already uses Ray. Call ray.shutdown() before a run with Ray workers.")
    try:
        ray.init(address, **options, **_QUIET)
    except Exception as error:  # Ray raises all sorts
        ray.shutdown()
        if address == "local":
            raise RunError(f"Ray didn't start. {last_line(error)}") from error
        raise InputError(f"Can't use {address} as the client port of a Ray cluster. {last_line(error)}") from error
    return ray


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def _knock(url: str) -> None:
    """Ray's client would keep trying a port where nothing listens."""
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {url}: {error.strerror or error}. "
            "The port is the head node's --ray-client-server-port, usually 10001."
        ) from error
