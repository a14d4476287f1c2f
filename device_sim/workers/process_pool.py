"""A pool of worker processes. They are plain subprocesses: no fork, no pickle, and no `__main__` guard."""

import asyncio
import os
import sys
import tempfile
from typing import Self

import msgspec

from fedkeys.broker.server.launch import NO_CTRL_C_ON_WINDOWS
from fedkeys.device_sim.workers.child import Child, SharedBuffer, start_child
from fedkeys.device_sim.workers.jobs import Job
from fedkeys.device_sim.workers.pools import QueuedPool, WorkerDied

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc otherwise hands every large array back to the system, and faults its pages in again for the next job.
# Huge pages also spread the weights evenly over the cache.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 28))
_KEEP_MEMORY["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"


class _Process:
    def __init__(self) -> None:
        self._buffer = SharedBuffer.create()
        self._process: Child | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    async def start(self) -> None:
        self._process = await start_child(
            [sys.executable, "-P", "-m", "fedkeys.device_sim.workers.worker", self._buffer.path],
            stderr=self._log,
            env=os.environ | _ONE_THREAD | _KEEP_MEMORY,
            # Out of Ctrl-C's reach, but in this session: Linux compares priorities only within one.
            process_group=0,
            creationflags=NO_CTRL_C_ON_WINDOWS,
        )

    async def stop(self) -> None:
        if self._process:
            await self._process.stop()
            self._process = None

    async def ask(self, job: Job, model_data: bytes | None) -> memoryview:
        assert self._process
        notice = self._buffer.put(msgspec.msgpack.encode((msgspec.msgpack.encode(job), model_data)))
        try:
            return self._buffer.take(await self._process.exchange(notice))
        except EOFError:
            await self.stop()
            self._log.seek(0)
            last_line = "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])
            raise WorkerDied(last_line or "It was killed: is the machine out of memory?") from None

    def close(self) -> None:
        self._log.close()
        self._buffer.close()


class WorkerPool(QueuedPool):
    """Runs jobs in worker processes on this machine, and replaces any that dies."""

    def __init__(self, size: int) -> None:
        super().__init__("worker")
        self._workers = [_Process() for _ in range(size)]

    async def __aenter__(self) -> Self:
        for worker in self._workers:
            await worker.start()
            self._tasks.append(asyncio.create_task(self._keep_running(worker)))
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
