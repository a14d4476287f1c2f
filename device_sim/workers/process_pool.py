"""A pool of worker processes. They are plain subprocesses: no fork, no pickle, and no `__main__` guard."""

import errno
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

import msgspec

from fedkeys.broker.server.launch import NO_CTRL_C_ON_WINDOWS
from fedkeys.device_sim.workers.child import Child, SharedBuffer, start_child
from fedkeys.device_sim.workers.jobs import Job
from fedkeys.device_sim.workers.pools import QueuedPool, WorkerDied
from fedkeys.errors import RunError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc otherwise hands every large array back to the system, and faults its pages in again for the next job.
# Huge pages also spread the weights evenly over the cache.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 28))
_KEEP_MEMORY["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
WORKER_ENVIRONMENT = _ONE_THREAD | _KEEP_MEMORY
_LIMITS = {
    errno.EFBIG: " Shared memory counts as a file, so raise the limit on a file's size, as with `ulimit -f unlimited`.",
    errno.ENOSPC: " Free some memory, or some space in the folder for temporary files.",
}


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"Can't {action}: {error.strerror or error}.{_LIMITS.get(error.errno or 0, '')}") from error


class _Process:
    def __init__(self) -> None:
        self._process: Child | None = None
        with _explained("share memory with a worker"):
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
            self._buffer = SharedBuffer.create()

    async def start(self) -> None:
        self._log.truncate(self._log.seek(0))
        with _explained("start a worker"):
            self._process = await start_child(
                [sys.executable, "-P", "-m", "fedkeys.device_sim.workers.worker", self._buffer.path],
                stderr=self._log,
                env=os.environ | WORKER_ENVIRONMENT,
                # Out of Ctrl-C's reach, but in this session: Linux compares priorities only within one.
                process_group=0,
                creationflags=NO_CTRL_C_ON_WINDOWS,
            )

    async def stop(self) -> int | None:
        status = await self._process.stop() if self._process else None
        self._process = None
        return status

    async def ask(self, job: Job, model_data: bytes | None) -> memoryview:
        assert self._process
        with _explained("share memory with a worker"):
            notice = self._buffer.put(msgspec.msgpack.encode((msgspec.msgpack.encode(job), model_data)))
            with suppress(EOFError):
                return self._buffer.take(await self._process.exchange(notice))
        raise WorkerDied(self._cause_of_death(await self.stop() or 0))

    def _cause_of_death(self, status: int) -> str:
        """Give the worker's last words, or the signal that ended it."""
        self._log.seek(0)
        last_line = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
        if status < 0 and -status != signal.SIGKILL:
            return f"It was ended by a signal: {signal.strsignal(-status)}. {last_line}".strip()
        return last_line or "It was killed: is the machine out of memory?"

    def close(self) -> None:
        self._log.close()
        self._buffer.close()


class WorkerPool(QueuedPool):
    """Runs jobs in worker processes on this machine, and replaces any that dies."""

    def __init__(self, size: int) -> None:
        super().__init__("worker")
        self._size, self._workers = size, list[_Process]()

    async def __aenter__(self) -> Self:
        try:
            for _ in range(self._size):
                self._workers.append(worker := _Process())
                await worker.start()
                self._start_serving(partial(self._keep_running, worker))
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stop_serving()
        for worker in self._workers:
            await worker.stop()
            worker.close()

    async def _keep_running(self, worker: _Process) -> None:
        while True:
            await self._serve(worker.ask)
            await worker.start()
