"""A pool of Ray actors, one a CPU, on a cluster or on a Ray of its own. Each answers as a local worker would."""

import asyncio
import logging
import os
import secrets
import site
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from fedkeys.broker.protocol.messages import ModelRef
from fedkeys.cpu import default_workers
from fedkeys.device_sim.workers.jobs import Job
from fedkeys.device_sim.workers.pools import ATTEMPTS, QueuedPool, WorkerDied, fail
from fedkeys.device_sim.workers.worker import Worker
from fedkeys.errors import InputError, RunError

# One for the whole process, because Ray keeps the first token that it sees.
_TOKEN = secrets.token_hex(32)
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def private_environment(home: Path) -> dict[str, str]:
    """Tell Ray's processes to report nothing, ask nobody, and listen on loopback. `home` is an empty folder."""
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
    """Give the `ray` module, connected. A local Ray ends with the thread that enters this."""
    with ExitStack() as stack:
        if where == "ray":
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedkeys-")))
            # Ray's workers import from the current folder first, where a checkout would hide the installed fedkeys.
            with _environment(private_environment(home)), chdir(home):
                ray = _init("local", num_cpus=default_workers(), include_dashboard=False)
        else:
            _check_reachable(where)
            ray = _init(where)
        stack.callback(ray.shutdown)
        yield ray


def last_line(error: BaseException) -> str:
    """Give an error's last line, since Ray's hold the whole remote traceback."""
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


def _check_reachable(url: str) -> None:
    """Ray's client would keep trying a port where nothing listens."""
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port or 0), timeout=10).close()
    except OSError as error:
        raise InputError(
            f"No Ray cluster answers at {url}: {error.strerror or error}. "
            "The port is the head node's --ray-client-server-port, usually 10001."
        ) from error


_MOST_ACTORS = 256
_MODELS_STORED = 4


class RayPool(QueuedPool):
    """Runs jobs in Ray actors, and replaces any that dies."""

    def __init__(self, where: str) -> None:
        super().__init__("Ray worker")
        self._where = where
        self._ray: Any = None
        self._session = ExitStack()
        # Ray's calls block, and the event loop has connections to keep alive.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._stored: deque[tuple[ModelRef | str, Any]] = deque(maxlen=_MODELS_STORED)
        self._actors = 0

    async def __aenter__(self) -> Self:
        try:
            self._actors = await self._call(self._join)
        except BaseException:
            await self.__aexit__()
            raise
        for _ in range(self._actors):
            self._start_serving(self._keep_an_actor)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop_serving()
        self._thread.submit(self._leave)
        self._thread.shutdown()

    async def _keep_an_actor(self) -> None:
        """Keep one actor serving. It takes no job until it runs, so one whose node is gone holds nothing up."""
        failed_starts, cause = 0, ""
        while failed_starts < ATTEMPTS:
            try:
                actor = await self._call(lambda: self._ray.remote(num_cpus=1)(Worker).remote())
                await (await self._call(actor.prepare.remote))
            except Exception as error:
                failed_starts, cause = failed_starts + 1, last_line(error)
            else:
                failed_starts = 0
                await self._serve(partial(self._ask, actor))
            actor = None  # Ray ends an actor that nobody refers to
        self._actors -= 1
        while not self._actors:
            advice = "Is the cluster still there, with fedkeys installed on every node?"
            fail((await self._queue.get()).answer, f"Ray can't start a worker. {advice} {cause}")

    async def _ask(self, actor: Any, job: Job, model_data: bytes | None) -> bytes:
        def send() -> Any:
            return actor.work.remote(msgspec.msgpack.encode(job), model_data and self._store(job, model_data))

        try:
            return bytes(await (await self._call(send)))
        except Exception as error:
            raise WorkerDied(last_line(error)) from error

    async def _call(self, function: Callable[[], Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function)

    # On Ray's thread

    def _join(self) -> int:
        self._ray = self._session.enter_context(ray_session(self._where))
        cpus = int(self._ray.cluster_resources().get("CPU", 0))
        if not cpus:
            raise InputError(f"The Ray cluster at {self._where} has no CPUs. Add a node with `ray start --address`.")
        return min(cpus, _MOST_ACTORS)

    def _store(self, job: Job, model_data: bytes) -> Any:
        """A model leaves this process once, however many actors need it."""
        for model, stored in self._stored:
            if model == job.model:
                return stored
        self._stored.append((job.model, self._ray.put(model_data)))
        return self._stored[-1][1]

    def _leave(self) -> None:
        self._stored.clear()
        self._session.close()
