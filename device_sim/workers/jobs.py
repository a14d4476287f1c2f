"""What worker processes are asked, and what they answer."""

from typing import IO, Literal

import msgspec

from fedkeys.broker.protocol.messages import Invite, ModelRef, shapes_in
from fedkeys.device_sim.phone.jobs import Declined, Trained, TrainJob
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.keyboard.trial import Trial
from fedkeys.keyboard.typist import Person
from fedkeys.models.scores import Score
from fedkeys.models.weights import Architecture

_PHONES_ON_GPU = 32
# A job's answer holds every phone's change, so a large network's job has fewer phones.
_WEIGHTS_IN_A_JOB = 2**24


class PersonalJob(TrainJob, frozen=True):
    """Score the phone's personal model on its held-out text, and report nothing."""


class CohortJob(msgspec.Struct, frozen=True, tag=True):
    """Do the jobs of phones with one model, which share the passes of their first step on a GPU."""

    jobs: list[TrainJob]

    @property
    def model(self) -> ModelRef:
        return self.jobs[0].model

    @property
    def code(self) -> OwnCode:
        return self.jobs[0].code


def phones_in_a_job(engine: Engine, invite: Invite) -> int:
    """Give the most phones that do this work together. It changes their rounding, so it never follows the workers."""
    if engine.device == "cpu" or invite.model.network:
        return 1
    network = Architecture.fitting(shapes_in(invite.model.tensors))
    if not network:
        return 1
    return max(1, min(_PHONES_ON_GPU, _WEIGHTS_IN_A_JOB // network.size))


class ScoreJob(msgspec.Struct, frozen=True, tag=True):
    model: ModelRef
    texts: list[list[bytes]]
    int8: bool = True
    code: OwnCode = OwnCode()


class TypeJob(msgspec.Struct, frozen=True, tag=True):
    """Score a `keyboard.onnx` on some people's messages, and have a typist type them if asked."""

    model: str
    people: list[Person]
    typing: bool
    language: str = "none"
    seed: int = 0


Job = TrainJob | PersonalJob | CohortJob | ScoreJob | TypeJob


class CohortTrained(msgspec.Struct, frozen=True, tag=True):
    answers: list[Trained | Declined]


class Scored(msgspec.Struct, frozen=True, tag=True):
    scores: list[Score]


class Typed(msgspec.Struct, frozen=True, tag=True):
    trials: list[Trial]


class Failed(msgspec.Struct, frozen=True, tag=True):
    """An error that another worker would meet too. The pool raises it again, as the class of this name."""

    kind: Literal["InputError", "RunError", "Diverged"]
    message: str


Answer = Trained | Declined | CohortTrained | Scored | Typed


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(4) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Read what `send` wrote, or give nothing if the pipe has closed."""
    length = int.from_bytes(pipe.read(4))
    message = pipe.read(length)
    return message if len(message) == length else b""
