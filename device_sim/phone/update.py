"""From a model to a report: the algorithm's client update, with scoring, clipping and encoding around it."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fedkeys.broker.masking.encoding import Tallies, masked_report
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Invite, ModelRef, Report
from fedkeys.broker.protocol.transfers import announce, clipped, encode_vector, norm
from fedkeys.device_sim.fleet.hardware import corrupted
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.device_sim.training.batches import Batches, batches_for, held_out_for
from fedkeys.device_sim.training.gradient import train_locally
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.device_sim.workers.jobs import Trained, TrainJob
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Array, Weights

# The usual steps come from other phones' word, which a masked round can't check.
_LARGEST_SCALING = 30.0


class ReceivedModel:
    """A model's bytes, decoded and exported at most once however many phones train on it."""

    def __init__(self, ref: ModelRef | str, data: bytes, own: ModelSpec | None = None) -> None:
        self._ref, self._data, self._own = ref, data, own

    @cached_property
    def weights(self) -> Weights:
        assert isinstance(self._ref, ModelRef)
        return decode_model(self._ref, self._data, self._own.shapes if self._own else None)

    @cached_property
    def spec(self) -> ModelSpec:
        return self._own or LstmSpec(Architecture.of(self.weights))

    @cached_property
    def onnx(self) -> OnnxModel:
        return OnnxModel(self._data if isinstance(self._ref, str) else self.spec.export(self.weights))


def train(job: TrainJob, model: ReceivedModel) -> Trained:
    """Score the model on the phone's held-out text, train it on the rest, and make the report."""
    invite = job.invite
    score = score_messages(model.onnx, held_out_for(job.phone, invite, job.text.held_out))
    batches = batches_for(job.phone, invite, job.text.training, job.chars_per_second)
    change, loss = train_locally(model.spec.gradient(job.engine), model.weights, batches, invite.work, job.algorithm)
    if not (loss < limits.REPORT_LOSS and norm(change) < limits.REPORT_NORM and math.isfinite(score.bits)):
        raise ProtocolError(Refusal.DIVERGED)
    change, length = _at_usual_speed(change, batches, invite)
    rng = generator(invite.seed, "rounding", job.phone, invite.assignment)
    change, weight = corrupted(job.fault, change, length, rng) if job.fault else _bounded(change, length, invite)
    chars, steps = batches.chars, len(batches.steps)
    data = _encoded(change, weight, (chars, steps, score.symbols, score.correct, loss * chars, score.bits), invite, rng)
    heading = (invite.assignment, invite.model.version, announce(data, invite.encoding))
    return Trained(Report(*heading, weight, chars, steps, loss, score.symbols, score.correct, score.bits), data)


def _at_usual_speed(change: Array, batches: Batches, invite: Invite) -> tuple[Array, int]:
    """Give the change and the length of its text as if the phone had taken the usual steps, if asked (FedNova)."""
    if invite.usual_steps and batches.steps:
        return change * np.float32(min(invite.usual_steps / len(batches.steps), _LARGEST_SCALING)), batches.text
    return change, batches.weight


def _bounded(change: Array, length: int, invite: Invite) -> tuple[Array, float]:
    return clipped(change, invite.max_norm), min(length, invite.max_weight) * invite.boost


def _encoded(change: Array, weight: float, counts: tuple[Any, ...], invite: Invite, rng: np.random.Generator) -> bytes:
    """Encode the change. A masked one holds its counts too, and gets its masks later, once they are agreed."""
    if invite.scale is None:
        return encode_vector(change, invite.encoding, rng)
    share = round(weight / invite.max_weight * invite.scale.max_weight)
    return masked_report(change, Tallies(share, *counts), invite.scale, [], rng)
