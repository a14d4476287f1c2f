"""Workers as threads, for a network that only this process knows, such as a class in a notebook.

torch and onnxruntime let go of Python's lock while they compute, so the threads do run side by side.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import torch

from fedkeys.device_sim.phone.update import ReceivedModel
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.device_sim.workers.jobs import Answer, Job
from fedkeys.device_sim.workers.worker import answer


class ThreadPool:
    def __init__(self, size: int, spec: ModelSpec) -> None:
        self._threads, self._spec = ThreadPoolExecutor(size), spec
        self._torch_threads = torch.get_num_threads()
        self._latest: tuple[object, ReceivedModel] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._threads.shutdown(cancel_futures=True)
        torch.set_num_threads(self._torch_threads)

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        if self._latest is None or self._latest[0] != job.model:
            self._latest = job.model, ReceivedModel(job.model, model_data, self._spec)
        future = asyncio.wrap_future(self._threads.submit(answer, job, self._latest[1]))
        # A mistake in the network fails many jobs, and the first one that is awaited says enough.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return future
