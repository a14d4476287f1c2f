"""Where jobs run: in processes on this machine, in threads, or on Ray."""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import NamedTuple, Protocol, Self

import msgspec

from fedkeys import errors
from fedkeys.algorithms.interface import Algorithm
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.device_sim.workers.jobs import Answer, Failed, Job
from fedkeys.errors import RunError, named
from fedkeys.extras import require_extra
from fedkeys.tasks.interface import Task

ATTEMPTS = 3
_ANSWERS = msgspec.msgpack.Decoder(Answer | Failed)


class Pool(Protocol):
    """Runs jobs, from when it is entered until it is left."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        """Queue a job. Jobs start in order, and cancelling the future skips one that hasn't started."""


class WorkerDied(Exception):
    """Says why a worker gave no answer."""


class _Queued(NamedTuple):
    number: int
    job: Job
    model_data: bytes
    answer: asyncio.Future[Answer]
    deaths: int = 0


class QueuedPool:
    """Deals a queue of jobs out to workers that may die. The process pool and the Ray pool build on it."""

    def __init__(self, worker_name: str) -> None:
        self._worker_name, self._numbers = worker_name, count()
        self._queue: asyncio.PriorityQueue[_Queued] = asyncio.PriorityQueue()
        self._tasks: list[asyncio.Task[None]] = []
        self._waiting: set[asyncio.Future[Answer]] = set()
        self._failure = ""

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        if self._failure:
            fail(answer, self._failure)
        elif any(task.cancelled() for task in self._tasks):
            answer.cancel()  # the loop is shutting down, and nobody would ever answer
        else:
            self._waiting.add(answer)
            answer.add_done_callback(self._waiting.discard)
            self._queue.put_nowait(_Queued(next(self._numbers), job, model_data, answer))
        return answer

    def _start_serving(self, keep_a_worker: Callable[[], Awaitable[None]]) -> None:
        """Run a worker's loop. Any error in it fails every job, now and later, so that nobody waits for ever."""

        async def watched() -> None:
            try:
                await keep_a_worker()
            except Exception as error:
                cause = f"The loop of a {self._worker_name} failed: {error!r}"
                self._failure = str(error) if isinstance(error, RunError) else cause
                for answer in self._waiting:
                    fail(answer, self._failure)

        self._tasks.append(asyncio.create_task(watched()))

    async def _serve(self, ask: Callable[[Job, bytes | None], Awaitable[bytes]]) -> None:
        """Feed one worker, sending it each model once. When it dies, put its job back in front, and return."""
        model: object = None
        while queued := await self._queue.get():
            if queued.answer.done():
                continue
            try:
                encoded = await ask(queued.job, None if queued.job.model == model else queued.model_data)
            except WorkerDied as cause:
                if queued.deaths + 1 == ATTEMPTS:
                    fail(queued.answer, f"A {self._worker_name} died {ATTEMPTS} times on one job. {cause}")
                self._queue.put_nowait(queued._replace(deaths=queued.deaths + 1))
                return
            model = queued.job.model
            if isinstance(answer := _ANSWERS.decode(encoded), Failed):
                model = None  # it may have failed before it kept this one
                fail(queued.answer, answer.message, getattr(errors, answer.kind))
            elif not queued.answer.done():
                queued.answer.set_result(answer)

    async def _stop_serving(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def fail(answer: asyncio.Future[Answer], message: str, kind: type[Exception] = RunError) -> None:
    """End a job with an error, unless it has ended."""
    if not answer.done():
        answer.set_exception(kind(message))
        answer.exception()  # the first failure ends the run, and asyncio would log all the others


def open_pool(workers: int | str, network: ModelSpec | None = None, algorithm: Algorithm | Task | None = None) -> Pool:
    """Make a pool of so many processes, of a Ray of its own for `ray`, or of the cluster at `ray://HOST:PORT`.

    A script's `network` or `algorithm` has no name that another process could import, so then the workers are threads.
    """
    if network or algorithm:
        from fedkeys.device_sim.workers.thread_pool import ThreadPool

        return ThreadPool(int(workers), network, algorithm)
    if isinstance(workers, int):
        from fedkeys.device_sim.workers.process_pool import WorkerPool

        return WorkerPool(workers)
    require_extra("ray", *(["ray"] if workers == "ray" else ["ray", "grpc"]), needed_by=f"{named('workers')} {workers}")
    from fedkeys.device_sim.workers.ray_pool import RayPool

    return RayPool(workers)
