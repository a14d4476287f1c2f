"""Everything that makes one simulated phone differ from another, by its number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fedkeys.broker.protocol.messages import Invite
from fedkeys.corpora.text import PhoneText, text_crc32
from fedkeys.device_sim.fleet.availability import Availability
from fedkeys.device_sim.fleet.hardware import Dropout, Hardware, draw_dropout, is_faulty
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.phone.jobs import TrainJob
from fedkeys.device_sim.training.batches import batches_for
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.own_code import OwnCode

_PREFIX = "phone-"


def phone_name(number: int) -> str:
    return f"{_PREFIX}{number:04}"


def phone_number(name: str) -> int:
    return int(name.removeprefix(_PREFIX))


def is_phone_name(name: str) -> bool:
    return name.removeprefix(_PREFIX).isdecimal() and name == phone_name(phone_number(name))


@dataclass(frozen=True)
class Fleet:
    texts: list[PhoneText]
    availability: Availability
    hardware: Callable[[int], Hardware]
    seed: int = 0
    dropout_rate: float = 0.0
    engine: Engine = field(default_factory=Engine)
    faulty_rate: float = 0.0
    fault: str | None = None
    code: OwnCode = field(default_factory=OwnCode)
    algorithms: Mapping[str, float] = field(default_factory=dict)
    """The algorithms and tasks that its phones know by name, each with the gradients that it takes for a batch."""

    @property
    def can_run(self) -> tuple[str, ...]:
        """Name what its phones announce when they check in."""
        return (*self.algorithms, *filter(None, [self.code.network]))

    def text(self, phone: int) -> PhoneText:
        """Give a phone's text. With more phones than people, the texts are dealt round again."""
        return self.texts[phone % len(self.texts)]

    def text_crc32(self) -> int:
        return text_crc32(self.texts)

    def speed(self, phone: int, invite: Invite) -> float:
        """Give the characters of batches that a phone gets through in a second, under the invitation's algorithm."""
        return self.hardware(phone).chars_per_second / self.algorithms.get(invite.algorithm or "", 1)

    def chars_to_train(self, phone: int, invite: Invite) -> int:
        """Count the characters in a phone's batches. Packed windows for whole epochs need no shuffling to tell."""
        work, text = invite.work, self.text(phone)
        if work.seconds or not work.packed:
            return batches_for(phone_name(phone), invite, text.training, self.speed(phone, invite)).chars
        most = work.max_examples * work.window if work.max_examples else text.training_chars
        return min(text.training_chars, most) * work.epochs

    def training_seconds(self, phone: int, invite: Invite) -> float:
        return self.chars_to_train(phone, invite) / self.speed(phone, invite)

    def dropout(self, phone: int, invite: Invite) -> Dropout | None:
        return draw_dropout(self.seed, phone, invite.assignment, self.dropout_rate)

    def job(self, phone: int, invite: Invite, states: PhoneStates) -> TrainJob:
        fault = self.fault if is_faulty(self.seed, phone, self.faulty_rate) else None
        name, speed = phone_name(phone), self.speed(phone, invite)
        state = states.read(name, invite.last_accepted)
        return TrainJob(name, invite, self.text(phone), self.engine, speed, fault, self.code, state)
