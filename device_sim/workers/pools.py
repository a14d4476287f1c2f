"""Where jobs run: in processes on this machine, in threads, or on Ray."""

import asyncio
from typing import Protocol, Self

from fedkeys.device_sim.training.model_spec import Blueprint
from fedkeys.device_sim.workers.jobs import Answer, Job
from fedkeys.device_sim.workers.process_pool import WorkerPool
from fedkeys.extras import require_extra


class Pool(Protocol):
    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *_: object) -> None: ...

    def submit(self, job: Job, model_data: bytes) -> asyncio.Future[Answer]:
        """Jobs start in the order given. Cancelling the future skips one that hasn't started."""


def open_pool(workers: int | str, own: Blueprint | None = None) -> Pool:
    """A number of processes, `ray` for a Ray of its own, or `ray://HOST:PORT`. Nothing starts until it is entered."""
    if own:
        from fedkeys.device_sim.workers.thread_pool import ThreadPool

        return ThreadPool(int(workers), own)
    if isinstance(workers, int):
        return WorkerPool(workers)
    require_extra("ray", *(["ray"] if workers == "ray" else ["ray", "grpc"]), needed_by=f"--workers {workers}")
    from fedkeys.device_sim.workers.ray_pool import RayPool

    return RayPool(workers)
