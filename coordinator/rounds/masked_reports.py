"""A harvest whose reports are masked, so that only their sum is ever known (Bonawitz et al. 2017).

    keys -> shares -> reports -> shares revealed -> the sum, or nothing

Phones download and train during the first two stages, each of which ends when all have answered or its time is up.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.masking.encoding import Total
from fedkeys.broker.masking.masked_sum import Collecting, MaskedSum, RoundDropped
from fedkeys.broker.protocol.messages import Invite, Keys, Message, Neighbours, Report, Reveal, Shares, Survivors
from fedkeys.coordinator.algorithm.average import as_reported
from fedkeys.coordinator.rounds.reports import Harvest
from fedkeys.models.scores import Score
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Array

T = TypeVar("T")


class MaskedHarvest(Harvest):
    def __init__(self, length: int, invites: Mapping[str, Invite], patience: float, now: float) -> None:
        super().__init__(length, as_reported)
        first = next(iter(invites.values()))
        assert first.scale
        self._sum, self._patience = MaskedSum(invites, first.scale, length), patience
        self._rng = generator(first.seed, "seating", first.round)
        self._numbers = {phone: invite.assignment for phone, invite in invites.items()}
        self._questions: dict[str, Message] = dict(invites)
        self.stage_ends = now + patience
        self.unmasked: Total | None = None

    @property
    def closing(self) -> bool:
        return self._sum.stage >= Collecting.REVEALED

    @property
    def done(self) -> bool:
        return self._sum.stage is Collecting.NOTHING

    def left_out(self) -> set[str]:
        """Phones that missed a stage, and can't report any more."""
        return set() if self.closing else self._numbers.keys() - self._questions.keys()

    def unanswered(self) -> Iterator[tuple[str, Message]]:
        return ((phone, self._questions[phone]) for phone in sorted(self._sum.waiting_for))

    def hear(self, phone: str, message: Keys | Shares | Reveal) -> None:
        match message:
            case Keys():
                self._sum.add_keys(phone, message.keys)
            case Shares():
                self._sum.add_shares(phone, message.shares)
            case Reveal():
                self._sum.add_revealed(phone, message.shares)

    def add(self, phone: str, invite: Invite, report: Report, data: bytes, staleness: int) -> None:
        self._sum.add_report(phone, data)
        self.phones.add(phone)

    def advance(self, now: float, *, round_is_over: bool) -> bool:
        """Whether a stage has ended, so that there are new questions to send."""
        stage, waiting = self._sum.stage, self._sum.waiting_for and now < self.stage_ends
        try:
            if stage is Collecting.KEYS and (round_is_over or not waiting):
                self._ask(Neighbours, self._sum.introduce(self._rng))
            elif stage is Collecting.SHARES and (round_is_over or not waiting):
                self._ask(Shares, self._sum.forward())
            elif stage is Collecting.REPORTS and round_is_over:
                self._ask(Survivors, self._sum.close())
            elif stage is Collecting.REVEALED and (self._sum.can_unmask or not waiting):
                self._take(self._sum.unmask())
            else:
                return False
        except RoundDropped:
            self.phones.clear()
        self.stage_ends = math.inf if self._sum.stage is Collecting.REPORTS else now + self._patience
        return True

    def mean(self) -> Array | None:
        return self.unmasked.mean() if self.unmasked else None

    def total(self) -> NDArray[np.float64]:
        assert self.unmasked
        return self.unmasked.change

    def _ask(self, kind: Callable[[int, T], Message], bodies: dict[str, T]) -> None:
        self._questions = {phone: kind(self._numbers[phone], body) for phone, body in bodies.items()}

    def _take(self, total: Total) -> None:
        self.unmasked, tallies = total, total.tallies
        self.score = Score(tallies.scored, tallies.correct, tallies.bits)
        self.chars, self.steps, self.nats = tallies.chars, tallies.steps, tallies.nats
