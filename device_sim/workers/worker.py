"""A worker process: jobs in on standard input, answers out on standard output, one thread.

It keeps nothing that a result depends on, so any worker gives the same answer, and a dead one is just replaced.
"""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO

import msgspec
from threadpoolctl import threadpool_limits

from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.device_sim.phone.jobs import Declined, Trained, TrainJob
from fedkeys.device_sim.phone.update import FirstStep, ReceivedModel, count, first_steps, score_personal_model, train
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.device_sim.workers.jobs import (
    Answer,
    CohortJob,
    CohortTrained,
    Failed,
    Job,
    PersonalJob,
    Scored,
    Typed,
    TypeJob,
    receive,
    send,
)
from fedkeys.errors import Diverged, InputError, RunError
from fedkeys.keyboard.trial import try_keyboards
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages, score_texts
from fedkeys.tasks.interface import Task

_JOBS = msgspec.msgpack.Decoder(Job)


def received(job: Job, model_data: bytes, network: ModelSpec | None = None) -> ReceivedModel:
    """Pair a job's model with its network, which is a script's `network` if there is one."""
    if not (network or isinstance(job, TypeJob)):
        network = job.code.network_for(job.model.network)
    return ReceivedModel(job.model, model_data, network)


def answer(job: Job, model: ReceivedModel, algorithm: Algorithm | Task | None = None) -> Answer:
    """Do a job of any kind, with a script's `algorithm` if there is one."""
    try:
        if isinstance(job, TrainJob):
            work = _work_for(job, algorithm)
            if isinstance(work, Task):
                return count(job, model, work)
            if isinstance(job, PersonalJob):
                return Scored([score_personal_model(job, model, work)])
            on_gpu = job.engine.device != "cpu"  # there, even one phone is a cohort
            return _trained(job, model, work, first_steps([job], model)[0] if on_gpu else None)
        if isinstance(job, CohortJob):
            shares = zip(job.jobs, first_steps(job.jobs, model), strict=True)
            return CohortTrained([_trained(each, model, algorithm, first) for each, first in shares])
        if isinstance(job, TypeJob) and job.typing:
            return Typed([try_keyboards(model.onnx, job.language, person, job.seed) for person in job.people])
        if isinstance(job, TypeJob):
            return Scored([score_messages(model.onnx, [m.encode() for m in each.messages]) for each in job.people])
        onnx = model.onnx if job.int8 else OnnxModel(model.spec.export(model.weights, int8=False))
        return Scored(score_texts(onnx, job.texts))
    except ProtocolError as error:
        return Declined(error.reason)


def _work_for(job: TrainJob, scripts: Algorithm | Task | None) -> Algorithm | Task:
    """Find what a job runs: a script's own, or else what its invitation names, with any loss that a script gave."""
    if scripts and not job.code.algorithm:
        return scripts
    work = job.code.algorithm_for(job.invite.algorithm)
    if isinstance(scripts, Algorithm) and isinstance(work, Algorithm):
        return replace(work, loss=scripts.loss)
    return work


def _trained(
    job: TrainJob, model: ReceivedModel, algorithm: Algorithm | Task | None, first: FirstStep | None
) -> Trained | Declined:
    try:
        work = _work_for(job, algorithm)
        assert isinstance(work, Algorithm)
        return train(job, model, work, first)
    except ProtocolError as error:
        return Declined(error.reason)


class Worker:
    """Answers one job after another, and keeps the last model. It runs in a process of its own, or as a Ray actor."""

    def __init__(self) -> None:
        self._model: ReceivedModel | None = None

    def prepare(self) -> None:
        """Make a Ray actor round numbers as a local worker does, whatever the environment of its node."""
        threadpool_limits(1)

    def work(self, encoded_job: bytes, model_data: bytes | None) -> bytes:
        """Answer a job, in MessagePack. `model_data` is None where the model is that of the last job."""
        job = _JOBS.decode(encoded_job)
        try:
            if self._model is None or model_data is not None:
                self._model = received(job, model_data or b"")
            return msgspec.msgpack.encode(answer(job, self._model))
        except Exception as error:
            if isinstance(job, TypeJob) or not (job.code.is_imported or isinstance(error, InputError | RunError)):
                raise
            return msgspec.msgpack.encode(_failure(error, job.code))


def _failure(error: Exception, code: OwnCode) -> Failed:
    if isinstance(error, InputError):
        return Failed("InputError", str(error))
    if isinstance(error, RunError):
        return Failed("Diverged" if isinstance(error, Diverged) else "RunError", str(error))
    return Failed("RunError", code.describe(error))


def serve(requests: BinaryIO, answers: BinaryIO) -> None:
    """Answer jobs until their pipe closes."""
    worker = Worker()
    while request := receive(requests):
        job, model_data = msgspec.msgpack.decode(request, type=tuple[bytes, bytes | None])
        send(answers, worker.work(job, model_data))


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)  # messages are what everything else waits for, so they go first
    # Whatever a library prints must not end up among the answers.
    private_output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import_module("fedkeys.models.export")  # while there is nothing else to do
    with suppress(BrokenPipeError):
        serve(sys.stdin.buffer, private_output)
    os._exit(0)
