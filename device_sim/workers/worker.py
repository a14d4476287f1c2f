"""A worker process: jobs in on standard input, answers out on standard output, one thread.

It keeps nothing that a result depends on, so any worker gives the same answer, and a dead one is just replaced.
"""

import math
import os
import sys
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import BinaryIO

import msgspec
import numpy as np

from fedkeys.broker.masking.encoding import Tallies, masked_report
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.chunks import announce
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import ModelRef, Report
from fedkeys.broker.protocol.tensors import clipped, encode_vector, norm
from fedkeys.device_sim.fleet.faults import spoiled
from fedkeys.device_sim.keyboard.typist import type_with_keyboard
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.device_sim.training.batches import batches_for, held_out_for
from fedkeys.device_sim.training.model_spec import Blueprint, LstmBlueprint
from fedkeys.device_sim.training.sgd import descend
from fedkeys.device_sim.workers.jobs import Answer, Declined, Job, Request, Scored, Trained, TrainJob, Typed, TypeJob
from fedkeys.device_sim.workers.mailbox import Mailbox
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages, score_texts
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Weights

# Guessing at random costs 5.6 nats.
_HOPELESS_LOSS = 100.0


class ReceivedModel:
    def __init__(self, ref: ModelRef | str, data: bytes, own: Blueprint | None = None) -> None:
        self._ref, self._data, self._own = ref, data, own

    @cached_property
    def weights(self) -> Weights:
        assert isinstance(self._ref, ModelRef)
        return decode_model(self._ref, self._data, self._own.shapes if self._own else None)

    @cached_property
    def blueprint(self) -> Blueprint:
        return self._own or LstmBlueprint(Architecture.of(self.weights))

    @cached_property
    def onnx(self) -> OnnxModel:
        return OnnxModel(self._data if isinstance(self._ref, str) else self.blueprint.export(self.weights))


def train(job: TrainJob, model: ReceivedModel) -> Trained:
    invite = job.invite
    score = score_messages(model.onnx, held_out_for(job.phone, invite, job.text.held_out))
    batches = batches_for(job.phone, invite, job.text.training, job.chars_per_second)
    change, loss = descend(model.blueprint.gradient(job.engine), model.weights, batches, invite.work)
    length = batches.weight
    if invite.usual_steps and batches.steps:  # as if it had been as fast as the others
        change, length = change * np.float32(invite.usual_steps / len(batches.steps)), batches.text
    if not (loss < _HOPELESS_LOSS and norm(change) < limits.REPORT_NORM and math.isfinite(score.bits)):
        raise ProtocolError(Refusal.DIVERGED)
    rng = generator(invite.seed, "rounding", job.phone, invite.assignment)
    if job.fault:
        change, weight = spoiled(job.fault, change, length, rng)
    else:
        change, weight = clipped(change, invite.max_norm), min(length, invite.max_weight) * invite.boost
    if scale := invite.scale:  # the phone itself adds the masks, which may not have been agreed yet
        share = round(weight / invite.max_weight * scale.max_weight)
        counts = (batches.chars, len(batches.steps), score.symbols, score.correct, loss * batches.chars, score.bits)
        data = masked_report(change, Tallies(share, *counts), scale, [], rng)
    else:
        data = encode_vector(change, invite.encoding, rng)
    report = Report(
        assignment=invite.assignment,
        base=invite.model.version,
        transfer=announce(data, invite.encoding),
        weight=weight,
        chars=batches.chars,
        steps=len(batches.steps),
        loss=loss,
        scored=score.symbols,
        correct=score.correct,
        bits=score.bits,
    )
    return Trained(report, data)


def answer(job: Job, model: ReceivedModel) -> Answer:
    try:
        if isinstance(job, TrainJob):
            return train(job, model)
        if isinstance(job, TypeJob) and job.typing:
            return Typed([type_with_keyboard(model.onnx, person) for person in job.people])
        if isinstance(job, TypeJob):
            return Scored([score_messages(model.onnx, [m.encode() for m in each.messages]) for each in job.people])
        onnx = model.onnx if job.int8 else OnnxModel(model.blueprint.export(model.weights, int8=False))
        return Scored(score_texts(onnx, job.texts))
    except ProtocolError as error:
        return Declined(error.reason)


def serve(mailbox: Mailbox, requests: BinaryIO, answers: BinaryIO) -> None:
    model = None
    while notice := requests.read(4):
        request = msgspec.msgpack.decode(mailbox.take(notice), type=Request)
        if model is None or request.model_data is not None:
            model = ReceivedModel(request.job.model, request.model_data or b"")
        answers.write(mailbox.put(msgspec.msgpack.encode(answer(request.job, model))))
        answers.flush()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(5)  # messages are what everything else waits for, so they go first
    # Whatever a library prints must not end up among the answers.
    private_output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import_module("fedkeys.models.export")  # while there is nothing else to do
    with suppress(BrokenPipeError):
        serve(Mailbox(sys.argv[1]), sys.stdin.buffer, private_output)
    os._exit(0)
