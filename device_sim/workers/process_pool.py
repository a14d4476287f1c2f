"""A pool of worker processes. They are plain subprocesses: no fork, no pickle, and no `__main__` guard."""

import asyncio
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import IO, Self

import msgspec

from fedkeys.broker.server.launch import NO_CTRL_C_ON_WINDOWS
from fedkeys.device_sim.workers.jobs import Job, receive, send
from fedkeys.device_sim.workers.pools import QueuedPool, WorkerDied
from fedkeys.errors import RunError, trying_to

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc otherwise hands every large array back to the system, and faults its pages in again for the next job.
# Huge pages also spread the weights evenly over the cache.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 28))
_KEEP_MEMORY["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
WORKER_ENVIRONMENT = _ONE_THREAD | _KEEP_MEMORY
_COMMAND = (sys.executable, "-P", "-m", "fedkeys.device_sim.workers.worker")


def _widen(pipe: IO[bytes] | None) -> None:
    """Make room for a whole model, so that neither end waits for the other in the middle of one."""
    if pipe and sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # a user's pipes have a quota
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 19)


class _Process:
    """One worker. It ends when its input does, and so with a parent that is killed."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "worker")  # on Windows, the event loop can't watch a pipe
        with trying_to("start a worker", RunError):
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._process = subprocess.Popen(
                _COMMAND,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=os.environ | WORKER_ENVIRONMENT,
                # Out of Ctrl-C's reach, but in this session: Linux compares priorities only within one.
                process_group=0,
                creationflags=NO_CTRL_C_ON_WINDOWS,
            )
        _widen(self._process.stdin)
        _widen(self._process.stdout)

    async def ask(self, job: Job, model_data: bytes | None) -> bytes:
        request = msgspec.msgpack.encode((msgspec.msgpack.encode(job), model_data))
        return await asyncio.wrap_future(self._thread.submit(self._exchange, request))

    def stop(self) -> None:
        with suppress(OSError), self._log, self._process:  # closing a pipe may flush into a dead process
            self._process.kill()
            self._thread.shutdown()

    def _exchange(self, request: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            send(self._process.stdin, request)
            if answer := receive(self._process.stdout):
                return answer
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        raise WorkerDied(self._cause_of_death(self._process.returncode or 0))

    def _cause_of_death(self, status: int) -> str:
        """Give the worker's last words, or the signal that ended it."""
        self._log.seek(0)
        last_line = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        if status < 0 and -status != signal.SIGKILL:
            return f"It was ended by a signal: {signal.strsignal(-status)}. {last_line}".strip()
        return last_line or "It was killed: is the machine out of memory?"


class WorkerPool(QueuedPool):
    """Runs jobs in worker processes on this machine, and replaces any that dies."""

    def __init__(self, size: int) -> None:
        super().__init__("worker")
        self._size, self._workers = size, list[_Process]()

    async def __aenter__(self) -> Self:
        try:
            for number in range(self._size):
                self._workers.append(_Process())
                self._start_serving(partial(self._keep_running, number))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop_serving()
        for worker in self._workers:
            worker.stop()

    async def _keep_running(self, number: int) -> None:
        while True:
            await self._serve(self._workers[number].ask)
            dead, self._workers[number] = self._workers[number], _Process()
            dead.stop()
