"""A pool of worker processes. They are plain subprocesses: no fork, no pickle, and no `__main__` guard."""

import asyncio
import os
import sys
import tempfile
from dataclasses import dataclass
from typing import Self

import msgspec

from fedkeys.broker.protocol.messages import ModelRef
from fedkeys.broker.server.launch import NO_CTRL_C_ON_WINDOWS
from fedkeys.device_sim.workers.child import Child, start_child
from fedkeys.device_sim.workers.jobs import Answer, Job, Request
from fedkeys.device_sim.workers.mailbox import Mailbox
from fedkeys.errors import RunError

_ATTEMPTS = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# glibc otherwise hands every large array back to the system, and faults its pages in again for the next job.
# Huge pages also spread the weights evenly over the cache.
_KEEP_MEMORY = dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 28))
_KEEP_MEMORY["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
_ANSWERS = msgspec.msgpack.Decoder(Answer)


@dataclass(frozen=True)
class _Order:
    job: Job
    model_data: bytes
    answer: asyncio.Future[Answer]


class _Worker:
    def __init__(self) -> None:
        self._mailbox = Mailbox.create()
        self._process: Child | None = None
        self._model: ModelRef | str | None = None
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    async def start(self) -> None:
        self._model = None
        self._process = await start_child(
            [sys.executable, "-P", "-m", "fedkeys.device_sim.workers.worker", self._mailbox.path],
            stderr=self._log,
            env=os.environ | _ONE_THREAD | _KEEP_MEMORY,
            # Out of Ctrl-C's reach, but in this session: Linux compares priorities only within one.
            process_group=0,
            creationflags=NO_CTRL_C_ON_WINDOWS,
        )

    async def stop(self) -> None:
        if self._process:
            await self._process.stop()

    def last_words(self) -> str:
        self._log.seek(0)
        return "".join(self._log.read().decode(errors="replace").strip().splitlines()[-1:])

    async def ask(self, order: _Order) -> Answer:
        assert self._process
        model_data = None if order.job.model == self._model else order.model_data
        notice = self._mailbox.put(msgspec.msgpack.encode(Request(order.job, model_data)))
        self._model = order.job.model
        answer: Answer = _ANSWERS.decode(self._mailbox.take(await self._process.exchange(notice)))
        return answer

    async def serve(self, orders: asyncio.Queue[_Order]) -> None:
        while True:
            order = await orders.get()
            for _ in range(_ATTEMPTS):
                if order.answer.done():
                    break
                try:
                    answer = await self.ask(order)
                except EOFError:
                    await self.stop()
                    await self.start()
                else:
                    if not order.answer.done():
                        order.answer.set_result(answer)
            if not order.answer.done():
                cause = self.last_words() or "It was killed: is the machine out of memory?"
                order.answer.set_exception(RunError(f"A worker died {_ATTEMPTS} times on one job. {cause}"))

    def close(self) -> None:
        self._log.close()
        self._mailbox.close()


class WorkerPool:
    def __init__(self, size: int) -> None:
        self._workers = [_Worker() for _ in range(size)]
        self._orders: asyncio.Queue[_Order] = asyncio.Queue()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        for worker in self._workers:
            await worker.start()
            self._tasks.append(asyncio.create_task(worker.serve(self._orders)))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for worker in self._workers:
            await worker.stop()
            worker.close()

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        """Jobs start in the order given. Cancelling the future skips one that hasn't started."""
        order = _Order(job, model_data, asyncio.get_running_loop().create_future())
        if any(task.done() for task in self._tasks):
            order.answer.cancel()  # the loop is shutting down, and nobody would ever answer
        self._orders.put_nowait(order)
        return order.answer
