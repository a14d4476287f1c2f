"""From a model to a report: the algorithm's client update, with scoring, clipping and encoding around it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fedkeys.algorithms.interface import Algorithm, LocalTask
from fedkeys.broker.masking.encoding import Tallies, encode_report
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite, ModelRef, Report, shapes_in
from fedkeys.broker.protocol.transfers import announce, clipped, encode_vector, norm
from fedkeys.cpu import fastest_precision
from fedkeys.device_sim.fleet.hardware import corrupted
from fedkeys.device_sim.fleet.states import decode_state, encode_state
from fedkeys.device_sim.phone.download import decode_broadcast, decode_model
from fedkeys.device_sim.training.batches import Batches, batches_for, held_out_for
from fedkeys.device_sim.training.client_update import run_client_update, run_personal_model
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.gradient import Gradients, KnownGradient
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.device_sim.training.native import LONGEST_SCORED, NativeGradient
from fedkeys.device_sim.workers.jobs import Trained, TrainJob
from fedkeys.errors import Diverged, named
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import Score, score_messages
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Array, Weights, flatten, read_only, shapes_of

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
    score: Score


def first_steps(jobs: Sequence[TrainJob], model: ReceivedModel) -> list[FirstStep | None]:
    """Score the model for several phones at once, and work out the gradient of each one's first batch."""
    if not isinstance(model.spec, LstmSpec):  # a script's own network, even one with the LSTM's shapes
        return [None] * len(jobs)
    plans = [batches_for(job.phone, job.invite, job.text.training, job.chars_per_second) for job in jobs]
    held_out = [held_out_for(job.phone, job.invite, job.text.held_out) for job in jobs]
    shares = model.on_device(jobs[0].engine).first_steps(
        [each.steps[0] if each.steps else [] for each in plans], held_out
    )
    return [FirstStep(plan, *share) for plan, share in zip(plans, shares, strict=True)]


def train(
    job: TrainJob, model: ReceivedModel, algorithm: Algorithm | None = None, first: FirstStep | None = None
) -> Trained:
    """Score the model on the phone's held-out text, train it on the rest, and make the report."""
    invite = job.invite
    score = first.score if first else model.score(held_out_for(job.phone, invite, job.text.held_out), job.engine)
    task, batches, gradients = _task_for(job, model, first)
    result = run_client_update(algorithm, task, shapes_in(invite.extras))
    change, extras, loss = flatten(result.change), flatten(result.extras), gradients.mean_loss
    usable = all(norm(each) < limits.REPORT_NORM for each in (change, extras)) and _is_finite(result.state)
    if not (usable and loss < limits.REPORT_LOSS and math.isfinite(score.bits)):
        raise ProtocolError(Refusal.DIVERGED)
    change, length = _at_usual_speed(change, batches, invite)
    rng = generator(invite.seed, "rounding", job.phone, invite.assignment)
    change, weight = corrupted(job.fault, change, length, rng) if job.fault else _bounded(change, length, invite)
    chars, steps = batches.chars, len(batches.steps)
    data = _encoded(change, weight, (chars, steps, score.symbols, score.correct, loss * chars, score.bits), invite, rng)
    data += encode_vector(extras, Encoding.FP32)
    heading = (invite.assignment, invite.model.version, announce(data, invite.encoding))
    report = Report(*heading, weight, chars, steps, loss, score.symbols, score.correct, score.bits)
    return Trained(report, data, encode_state(result.state))


def score_personal_model(job: TrainJob, model: ReceivedModel, algorithm: Algorithm) -> Score:
    """Score the model that the phone's owner would type on, on all their held-out text."""
    task = _task_for(job, model)[0]
    weights = run_personal_model(algorithm, task)
    if not _is_finite(weights):
        raise Diverged(
            f"The personal model of {job.phone} turned NaN. The likely cause is too high a {named('client_lr')}."
        )
    is_global = all(weights[name] is tensor for name, tensor in task.model.items())
    return score_messages(model.onnx if is_global else OnnxModel(model.spec.export(weights)), job.text.held_out)


def _task_for(
    job: TrainJob, model: ReceivedModel, first: FirstStep | None = None
) -> tuple[LocalTask, Batches, Gradients]:
    invite, known = job.invite, first.gradient if first else None
    gradients = Gradients(model.spec.gradient(job.engine), shapes_of(model.weights), known)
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


def _bounded(change: Array, length: int, invite: Invite) -> tuple[Array, float]:
    return clipped(change, invite.max_norm), min(length, invite.max_weight) * invite.boost


def _encoded(change: Array, weight: float, counts: tuple[Any, ...], invite: Invite, rng: np.random.Generator) -> bytes:
    """Encode the change. A masked one holds its counts too, and gets its masks later, once they are agreed."""
    if invite.scale is None:
        return encode_vector(change, invite.encoding, rng)
    share = round(weight / invite.max_weight * invite.scale.max_weight)
    return encode_report(change, Tallies(share, *counts), invite.scale, rng)
