"""From a model to a report: the algorithm's client update, with scoring, clipping and encoding around it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from fedkeys.aggregators.clipped import Clipped
from fedkeys.aggregators.interface import Counts
from fedkeys.aggregators.masked import Masked
from fedkeys.aggregators.sum import Decoded, Sum
from fedkeys.algorithms.checks import filled
from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite, ModelRef, Report, shapes_in
from fedkeys.broker.protocol.transfers import announce, clipped, encode_vector, norm
from fedkeys.cpu import fastest_precision
from fedkeys.device_sim.phone.download import announced_shapes, decode_broadcast, decode_model
from fedkeys.device_sim.phone.faults import corrupted
from fedkeys.device_sim.phone.jobs import Trained, TrainJob, decode_state, encode_state
from fedkeys.device_sim.training.batches import Batches, batches_for, held_out_for
from fedkeys.device_sim.training.client_update import run_client_update, run_personal_model
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.gradient import Gradients, KnownGradient
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.device_sim.training.native import LONGEST_SCORED, NativeGradient
from fedkeys.errors import Diverged, named
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import Score, score_messages
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Array, Weights, flatten, read_only, shapes_of, unflatten
from fedkeys.tasks.interface import Task

if TYPE_CHECKING:
    from fedkeys.device_sim.training.cohort import DeviceModel


class ReceivedModel:
    """A model's bytes, decoded and exported at most once however many phones train on it."""

    def __init__(self, ref: ModelRef | str, data: bytes, own: ModelSpec | None = None) -> None:
        self._ref, self._data, self._own = ref, data, own
        self._on_device: dict[Engine, DeviceModel] = {}

    @cached_property
    def weights(self) -> Weights:
        assert isinstance(self._ref, ModelRef)
        return decode_model(self._ref, self._data, self._own.shapes if self._own else None)

    @cached_property
    def arrays(self) -> Weights:
        """What a counting task offers, whatever their shapes."""
        assert isinstance(self._ref, ModelRef)
        return decode_model(self._ref, self._data, announced_shapes(self._ref))

    @cached_property
    def broadcast(self) -> Weights:
        assert isinstance(self._ref, ModelRef)
        return decode_broadcast(self._ref, self._data)

    @cached_property
    def spec(self) -> ModelSpec:
        return self._own or LstmSpec(Architecture.of(self.weights))

    @cached_property
    def onnx(self) -> OnnxModel:
        return OnnxModel(self._data if isinstance(self._ref, str) else self.spec.export(self.weights))

    def score(self, messages: Sequence[bytes], engine: Engine) -> Score:
        """Score a phone's few messages. The native kernel does that in less time than it takes to export the model."""
        if engine.kernel == "native" and all(len(message) < LONGEST_SCORED for message in messages):
            network = self.spec.gradient(Engine("native", fastest_precision()))
            if isinstance(network, NativeGradient):
                return network.score(self.weights, messages)
        return score_messages(self.onnx, messages)

    def on_device(self, engine: Engine) -> "DeviceModel":
        from fedkeys.device_sim.training.cohort import DeviceModel  # torch takes seconds to load

        if engine not in self._on_device:
            self._on_device[engine] = DeviceModel(self.weights, engine)
        return self._on_device[engine]


class FirstStep(NamedTuple):
    """A phone's share of its cohort's pass."""

    batches: Batches
    gradient: KnownGradient


def first_steps(jobs: Sequence[TrainJob], model: ReceivedModel) -> list[FirstStep | None]:
    """Work out the gradient of each phone's first batch, for all of them at once."""
    if not isinstance(model.spec, LstmSpec):  # a script's own network, even one with the LSTM's shapes
        return [None] * len(jobs)
    plans = [batches_for(job.phone, job.invite, job.text.training, job.chars_per_second) for job in jobs]
    gradients = model.on_device(jobs[0].engine).first_steps([each.steps[0] if each.steps else [] for each in plans])
    return [FirstStep(plan, gradient) for plan, gradient in zip(plans, gradients, strict=True)]


def train(
    job: TrainJob, model: ReceivedModel, algorithm: Algorithm | None = None, first: FirstStep | None = None
) -> Trained:
    """Score the model on the phone's held-out text, train it on the rest, and make the report."""
    invite = job.invite
    score = model.score(held_out_for(job.phone, invite, job.text.held_out), job.engine)
    task, batches, gradients = _task_for(job, model, algorithm, first)
    result = run_client_update(algorithm, task, shapes_in(invite.extras), invite.model.frozen)
    change, extras, loss = flatten(result.change), flatten(result.extras), _loss(result, task, gradients)
    finite = _is_finite(result.state) and np.isfinite(extras).all() and math.isfinite(score.bits)
    if not (finite and norm(change) < limits.REPORT_NORM and 0 <= loss < limits.REPORT_LOSS):
        raise ProtocolError(Refusal.DIVERGED)
    if invite.max_extras:
        extras = clipped(extras, invite.max_extras)
    elif norm(extras) >= limits.REPORT_NORM:
        raise ProtocolError(Refusal.ABSURD_NORM)
    change, length = _at_usual_speed(change, batches, invite)
    rng = generator(invite.seed, "rounding", job.phone, invite.assignment)
    change, weight = (
        corrupted(job.fault, change, length, rng) if job.fault else Clipped.on_phone(change, length, invite)
    )
    counts = Counts(weight, batches.chars, len(batches.steps), loss, score.symbols, score.correct, score.bits)
    return replace(_reported(change, extras, counts, invite, rng, algorithm), state=encode_state(result.state))


def count(job: TrainJob, offer: ReceivedModel, task: Task) -> Trained:
    """Do a counting task on the phone's training text, and make the report, as shares of the task's bound."""
    invite, arrays = job.invite, read_only(offer.arrays)
    given = task.on_phone(arrays, [message.decode() for message in job.text.training])
    numbers = flatten(filled(given, task.shapes_for(arrays), "on_phone's result", "the task's report"))
    if not np.isfinite(numbers).all():
        raise ProtocolError(Refusal.NOT_FINITE)
    shares, weight = Clipped.on_phone(numbers / np.float32(task.bound), 1, invite)
    rng = generator(invite.seed, "rounding", job.phone, invite.assignment)
    return _reported(shares, flatten({}), Counts(weight), invite, rng)


def _reported(
    change: Array, extras: Array, counts: Counts, invite: Invite, rng: Generator, algorithm: Algorithm | None = None
) -> Trained:
    """Encode a report by the phone's half of the aggregator that the invitation asks for."""
    encoding, tail = invite.encoding, encode_vector(extras, Encoding.FP32)
    if invite.scale:
        data, tail = Masked.on_phone(change, extras, counts, invite, rng), b""
    elif encoding is Encoding.OWN:
        data = Decoded.on_phone(unflatten(change, invite.model.trainable), algorithm, rng)
    else:
        encoding, data = Sum.on_phone(change, invite, rng)
    data += tail
    return Trained(Report(invite.assignment, invite.model.version, announce(data, encoding), *counts), data)


def _loss(result: LocalResult, task: LocalTask, gradients: Gradients) -> float:
    """Give the loss to report. An update that works out its own gradients, and tells none, is measured as it began."""
    if result.loss is not None:
        return float(result.loss)
    if gradients.chars or not task.batches:
        return gradients.mean_loss
    return task.loss(task.model, task.batches[0])


def score_personal_model(job: TrainJob, model: ReceivedModel, algorithm: Algorithm) -> Score:
    """Score the model that the phone's owner would type on, on all their held-out text."""
    task = _task_for(job, model, algorithm)[0]
    weights = run_personal_model(algorithm, task)
    if not _is_finite(weights):
        raise Diverged(
            f"The personal model of {job.phone} turned NaN. The likely cause is too high a {named('client_lr')}."
        )
    is_global = all(weights[name] is tensor for name, tensor in task.model.items())
    return score_messages(model.onnx if is_global else OnnxModel(model.spec.export(weights)), job.text.held_out)


def _task_for(
    job: TrainJob, model: ReceivedModel, algorithm: Algorithm | None, first: FirstStep | None = None
) -> tuple[LocalTask, Batches, Gradients]:
    invite, loss = job.invite, algorithm.loss if algorithm else None
    known = first.gradient if first and not loss else None
    gradients = Gradients(model.spec.gradient(job.engine, loss), shapes_of(model.weights), known)
    batches = first.batches if first else batches_for(job.phone, invite, job.text.training, job.chars_per_second)
    task = LocalTask(
        model=read_only(model.weights),
        broadcast=read_only(model.broadcast),
        state=read_only(decode_state(job.state)),
        batches=batches.steps,
        gradient=gradients.gradient,
        loss=gradients.loss,
        work=invite.work,
        phone=job.phone,
        round=invite.round,
        rng=generator(invite.seed, "client update", job.phone, invite.assignment),
    )
    return task, batches, gradients


def _is_finite(arrays: Weights) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def _at_usual_speed(change: Array, batches: Batches, invite: Invite) -> tuple[Array, int]:
    """Give the change and the length of its text as if the phone had taken the usual steps, if asked (FedNova)."""
    if invite.usual_steps and batches.steps:
        return change * np.float32(invite.usual_steps / len(batches.steps)), batches.text
    return change, batches.weight
