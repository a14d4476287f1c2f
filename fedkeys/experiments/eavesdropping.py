"""What one report shows of its phone's text: only the symbols that it typed move in the embedding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.masking.encoding import Words
from fedkeys.broker.masking.masked_sum import MaskedSum
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding, Invite, Neighbours, Shares
from fedkeys.broker.protocol.scale import Scale
from fedkeys.broker.protocol.transfers import decode_vector
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.phone.jobs import TrainJob
from fedkeys.device_sim.phone.masking import Masker
from fedkeys.device_sim.phone.update import ReceivedModel, train
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture, Weights

PRINTABLE = np.arange(32, 127)
_COHORT = ("spied on", "second", "third")


class Overheard(NamedTuple):
    typed: NDArray[np.bool_]
    movement: NDArray[np.float64]
    """How far each printable character's embedding moves in the report."""

    @property
    def telling(self) -> float:
        """How often a typed character moves further than one that wasn't. A half is chance."""
        gaps = self.movement[self.typed, None] - self.movement[None, ~self.typed]
        return float((np.sign(gaps).mean() + 1) / 2)


def overhear(weights: Weights, text: PhoneText, *, masked: bool) -> Overheard:
    """Train a phone on a text, and read its report as someone on the wire would."""
    architecture, offer = Architecture.of(weights), Offer.of(weights, 0, Encoding.COMPACT, {}, None)
    scale = Scale.fitted(len(_COHORT), limits.REPORT_NORM, 10_000, None) if masked else None
    encoding = Encoding.MASKED if scale else Encoding.COMPACT
    invite = Invite(1, 1, offer.ref, LocalWork(), 0, encoding, limits.REPORT_NORM, 10_000, seconds_left=60, scale=scale)
    report = train(TrainJob(_COHORT[0], invite, text), ReceivedModel(offer.ref, offer.data))
    if scale:
        masker = _ready_to_mask(scale, architecture.size)
        masker.unmasked = report
        sent = masker.take_masked()
        assert sent
        change = (Words(sent.change, scale.bits).values * scale.step).astype(np.float32)
    else:
        change = decode_vector(report.change, architecture.size, encoding)
    rows = architecture.unflatten(change)["embedding.weight"][PRINTABLE]
    return Overheard(np.isin(PRINTABLE, list(b"".join(text.training))), np.linalg.norm(rows, axis=1).astype(float))


def _ready_to_mask(scale: Scale, length: int) -> Masker:
    coordinator, phones = MaskedSum(_COHORT, scale, length), {name: Masker(scale) for name in _COHORT}
    for name, phone in phones.items():
        coordinator.add_keys(name, phone.secrets.keys)
    for name, neighbourhood in coordinator.introduce(generator(0, "seating")).items():
        answer = phones[name].answer(Neighbours(1, neighbourhood))
        assert isinstance(answer, Shares)
        coordinator.add_shares(name, answer.shares)
    phones[_COHORT[0]].answer(Shares(1, coordinator.forward()[_COHORT[0]]))
    return phones[_COHORT[0]]
