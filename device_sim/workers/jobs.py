"""What worker processes are asked, and what they answer."""

import msgspec

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, ModelRef, Report
from fedkeys.device_sim.data.text import PhoneText
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.device_sim.keyboard.trial import Trial
from fedkeys.device_sim.keyboard.typist import Person
from fedkeys.device_sim.training.engine import Engine
from fedkeys.models.scores import Score


class TrainJob(msgspec.Struct, frozen=True, tag=True):
    """Score the model on the phone's held-out text, then train it on the rest."""

    phone: str
    invite: Invite
    text: PhoneText
    engine: Engine = Engine()
    chars_per_second: float = MEDIAN_PHONE.chars_per_second
    """How much it gets through in timed work."""
    fault: str | None = None
    algorithm: str = "fedavg"
    """Whose client update to run. Only a name crosses to the worker, since nothing is pickled."""

    @property
    def model(self) -> ModelRef:
        return self.invite.model


class ScoreJob(msgspec.Struct, frozen=True, tag=True):
    model: ModelRef
    texts: list[list[bytes]]
    int8: bool = True


class TypeJob(msgspec.Struct, frozen=True, tag=True):
    """Score a `keyboard.onnx` on some people's messages, and have a typist type them if asked."""

    model: str
    people: list[Person]
    typing: bool
    language: str = "none"
    seed: int = 0


Job = TrainJob | ScoreJob | TypeJob


class Trained(msgspec.Struct, frozen=True, tag="trained"):
    """A report and its encoded change. Checkpoints hold this and `Declined`, so both spell their tags out."""

    report: Report
    change: bytes


class Declined(msgspec.Struct, frozen=True, tag="declined"):
    reason: Refusal


class Scored(msgspec.Struct, frozen=True, tag=True):
    scores: list[Score]


class Typed(msgspec.Struct, frozen=True, tag=True):
    trials: list[Trial]


Answer = Trained | Declined | Scored | Typed
