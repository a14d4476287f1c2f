"""A pool of Ray actors, one for each of the cluster's CPUs. Any of them gives the answer that a local worker would."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

import msgspec

from fedkeys.broker.protocol.messages import ModelRef
from fedkeys.device_sim.workers.jobs import Answer, Job
from fedkeys.device_sim.workers.ray_session import last_line, ray_session
from fedkeys.device_sim.workers.ray_worker import RayWorker
from fedkeys.errors import InputError, RunError

_ATTEMPTS = 3
_MOST_ACTORS = 256
_MODELS_STORED = 4
_ANSWERS = msgspec.msgpack.Decoder(Answer)


@dataclass(order=True)
class _Order:
    number: int
    job: Job = field(compare=False)
    model_data: bytes = field(compare=False)
    answer: asyncio.Future[Answer] = field(compare=False)
    deaths: int = field(default=0, compare=False)


class RayPool:
    def __init__(self, where: str) -> None:
        self._where = where
        self._ray: Any = None
        self._session = ExitStack()
        # Ray's calls block, and the event loop has connections to keep alive.
        self._thread = ThreadPoolExecutor(1, "ray")
        self._orders: asyncio.PriorityQueue[_Order] = asyncio.PriorityQueue()
        self._numbers = count()
        self._stored: deque[tuple[ModelRef | str, Any]] = deque(maxlen=_MODELS_STORED)
        self._tasks: list[asyncio.Task[None]] = []
        self._seats = 0

    async def __aenter__(self) -> Self:
        try:
            self._seats = await self._call(self._join)
        except BaseException:
            await self.__aexit__()
            raise
        self._tasks = [asyncio.create_task(self._keep_a_seat_filled()) for _ in range(self._seats)]
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._thread.submit(self._leave)
        self._thread.shutdown()

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        """Jobs start in the order given. Cancelling the future skips one that hasn't started."""
        order = _Order(next(self._numbers), job, model_data, asyncio.get_running_loop().create_future())
        if any(task.cancelled() for task in self._tasks):
            order.answer.cancel()  # the loop is shutting down, and nobody would ever answer
        self._orders.put_nowait(order)
        return order.answer

    async def _keep_a_seat_filled(self) -> None:
        """An actor takes no job until it runs, so a seat whose node is gone holds nothing up."""
        failed_starts, cause = 0, ""
        while failed_starts < _ATTEMPTS:
            try:
                actor = await self._call(lambda: self._ray.remote(num_cpus=1)(RayWorker).remote())
                await (await self._call(actor.prepare.remote))
            except Exception as error:
                failed_starts, cause = failed_starts + 1, last_line(error)
            else:
                failed_starts = 0
                await self._serve(actor)
            actor = None  # Ray ends an actor that nobody refers to
        self._seats -= 1
        while not self._seats:
            advice = "Is the cluster still there, with fedkeys installed on every node?"
            _fail(await self._orders.get(), f"Ray can't start a worker. {advice} {cause}")

    async def _serve(self, actor: Any) -> None:
        """Returns when the actor has failed, with its job back at the front of the queue."""
        model: ModelRef | str | None = None
        while order := await self._orders.get():
            if order.answer.done():
                continue
            try:
                encoded = await (await self._call(self._send, actor, order, order.job.model != model))
                model, answer = order.job.model, _ANSWERS.decode(encoded)
            except Exception as error:
                order.deaths += 1
                if order.deaths == _ATTEMPTS:
                    _fail(order, f"A Ray worker died {_ATTEMPTS} times on one job. {last_line(error)}")
                self._orders.put_nowait(order)
                return
            if not order.answer.done():
                order.answer.set_result(answer)

    async def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    # On Ray's thread

    def _join(self) -> int:
        self._ray = self._session.enter_context(ray_session(self._where))
        cpus = int(self._ray.cluster_resources().get("CPU", 0))
        if not cpus:
            raise InputError(f"The Ray cluster at {self._where} has no CPUs. Add a node with `ray start --address`.")
        return min(cpus, _MOST_ACTORS)

    def _send(self, actor: Any, order: _Order, with_model: bool) -> Any:
        return actor.work.remote(msgspec.msgpack.encode(order.job), self._store(order) if with_model else None)

    def _store(self, order: _Order) -> Any:
        """A model leaves this process once, however many actors need it."""
        for model, stored in self._stored:
            if model == order.job.model:
                return stored
        self._stored.append((order.job.model, self._ray.put(order.model_data)))
        return self._stored[-1][1]

    def _leave(self) -> None:
        self._stored.clear()
        self._session.close()


def _fail(order: _Order, message: str) -> None:
    if not order.answer.done():
        order.answer.set_exception(RunError(message))
        order.answer.exception()  # the first failure ends the run, and asyncio would log all the others
