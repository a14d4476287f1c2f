"""What a Ray actor runs. Jobs and answers cross as MessagePack, as they do for a local worker."""

import msgspec
from threadpoolctl import threadpool_limits

from fedkeys.device_sim.workers.jobs import Job
from fedkeys.device_sim.workers.worker import ReceivedModel, answer

_JOBS = msgspec.msgpack.Decoder(Job)


class RayWorker:
    def __init__(self) -> None:
        self._model: ReceivedModel | None = None

    def prepare(self) -> None:
        """Rounds numbers as a local worker does, whatever the environment of the node."""
        threadpool_limits(1)

    def work(self, encoded_job: bytes, model_data: bytes | None) -> bytes:
        """`model_data` is None where the model is that of the last job."""
        job = _JOBS.decode(encoded_job)
        if self._model is None or model_data is not None:
            self._model = ReceivedModel(job.model, model_data or b"")
        return msgspec.msgpack.encode(answer(job, self._model))
