"""Workers as threads, for code that only this process knows, such as a class or a function in a notebook.

The kernel, torch and onnxruntime let go of Python's lock while they compute, so the threads run side by side.
"""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from fedkeys.algorithms.interface import Algorithm
from fedkeys.device_sim.phone.update import ReceivedModel
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.device_sim.workers.jobs import Answer, Job
from fedkeys.device_sim.workers.worker import answer, received
from fedkeys.tasks.interface import Task


class ThreadPool:
    def __init__(self, size: int, network: ModelSpec | None, algorithm: Algorithm | Task | None) -> None:
        self._threads, self._network, self._algorithm = ThreadPoolExecutor(size), network, algorithm
        self._torch = sys.modules.get("torch")  # training sets it to one thread, and the script may use more
        self._torch_threads = self._torch and self._torch.get_num_threads()
        self._latest: tuple[object, ReceivedModel] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._torch:
            self._torch.set_num_threads(self._torch_threads)

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        if self._latest is None or self._latest[0] != job.model:
            self._latest = job.model, received(job, model_data, self._network)
        future = asyncio.wrap_future(self._threads.submit(answer, job, self._latest[1], self._algorithm))
        # A mistake in that code fails many jobs, and the first one that is awaited says enough.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return future
