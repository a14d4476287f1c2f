"""What a phone's driver is asked to work out for it, and what comes of that."""

import msgspec
import numpy as np
import safetensors.numpy

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, ModelRef, Report
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.models.weights import Weights

MEDIAN_CHARS_PER_SECOND = 100.0


class TrainJob(msgspec.Struct, frozen=True, tag=True):
    """Score the model on the phone's held-out text, then train it on the rest."""

    phone: str
    invite: Invite
    text: PhoneText
    engine: Engine = Engine()
    chars_per_second: float = MEDIAN_CHARS_PER_SECOND
    """How much it gets through in timed work."""
    fault: str | None = None
    code: OwnCode = OwnCode()
    state: bytes = b""

    @property
    def model(self) -> ModelRef:
        return self.invite.model


class Trained(msgspec.Struct, frozen=True, tag="trained"):
    """A report and its encoded change. Checkpoints hold this and `Declined`, so both spell their tags out."""

    report: Report
    change: bytes
    state: bytes = b""
    """The phone's next one. Its driver stores it, and takes it out of this."""


class Declined(msgspec.Struct, frozen=True, tag="declined"):
    reason: Refusal


def encode_state(state: Weights) -> bytes:
    contiguous = {name: np.require(array, requirements="C") for name, array in state.items()}
    return safetensors.numpy.save(contiguous) if state else b""


def decode_state(data: bytes) -> Weights:
    return dict(sorted(safetensors.numpy.load(data).items())) if data else {}
