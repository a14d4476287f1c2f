"""The coordinator's side of one masked round.

Invariants:
- Each of four stages collects one answer a phone, and the caller says when it ends. Any answer at another time, a
  second one or a bad one raises ProtocolError and changes nothing.
- A report is in the sum exactly if `add_report` returned, and as many came as its phone was promised. For those phones
  it asks for the own secret, and for all others the pairing secret, so any other report keeps its own mask for ever.
- It gives the survivors' exact sum or raises RoundDropped.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum, auto
from typing import TypeVar

import numpy as np

from fedkeys.broker.masking import shamir
from fedkeys.broker.masking.encoding import Total, Words, total_of
from fedkeys.broker.masking.graph import HararyGraph, least_reports, least_shares
from fedkeys.broker.masking.keys import KeyPair, Mask, commitment, own_mask
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.masks import Neighbourhood, PublicKeys, Revealed, Shares, Survivors
from fedkeys.broker.protocol.scale import Scale

_Question = TypeVar("_Question")


class RoundDropped(Exception):
    """The round can't give a sum that is both right and private, so the model stays as it was."""


class Collecting(IntEnum):
    KEYS = auto()
    SHARES = auto()
    REPORTS = auto()
    REVEALED = auto()
    NOTHING = auto()


class MaskedSum:
    def __init__(
        self, invited: Iterable[str], scale: Scale, length: int, min_cohorts: Mapping[str, int] | None = None
    ) -> None:
        """`min_cohorts` holds the fewest reports among which a phone was promised that its own would be unmasked."""
        self.stage, self.waiting_for = Collecting.KEYS, set(invited)
        if len(self.waiting_for) > scale.invited:
            raise ValueError("the scale is for fewer phones, so the sum could overflow")
        self.scale, self._sum = scale, Words.zeros(length, scale.bits)
        self._answered: set[str] = set()
        self._probe = KeyPair(shamir.new_secret())
        self._keys: dict[str, PublicKeys] = {}
        self._min_cohorts = min_cohorts or {}
        self._provisional: dict[str, bytes] = {}
        """Reports in the sum that must come out again, unless more follow."""
        self._names: list[str] = []
        self._seats: dict[str, int] = {}
        self._circle = HararyGraph(0, 0)
        self._shares: dict[int, Shares] = {}
        self._survivors: set[int] = set()
        self._revealed: dict[int, dict[int, bytes]] = {}
        """For each seat whose secret is needed, the shares so far, by holder."""
        self._lacking: set[int] = set()

    def add_keys(self, phone: str, keys: PublicKeys) -> None:
        self._expect(phone, Collecting.KEYS)
        for key in (keys.channel, keys.pairing):
            self._probe.agree(key)  # or one bad key would make all its neighbours give up
        self._keys[phone] = keys
        self._heard(phone)

    def introduce(
        self, rng: np.random.Generator, graph: Callable[[int], HararyGraph] = HararyGraph.of
    ) -> dict[str, Neighbourhood]:
        """Seat the phones at random. The seating is no secret, so a seeded `rng` will do."""
        self._end(Collecting.KEYS, least_reports(len(self._keys)))
        names = sorted(self._keys)
        self._names = [names[index] for index in rng.permutation(len(names))]
        self._seats = {name: seat for seat, name in enumerate(self._names)}
        self._circle = graph(len(names))
        neighbourhoods = {}
        for seat in range(len(names)):
            keys = {near: self._keys[self._names[near]] for near in self._circle.around(seat)}
            neighbourhoods[seat] = Neighbourhood(seat, keys)
        return self._ask(Collecting.SHARES, neighbourhoods)

    def add_shares(self, phone: str, shares: Shares) -> None:
        self._expect(phone, Collecting.SHARES)
        seat = self._seats[phone]
        if shares.keys() != self._circle.around(seat) - {seat}:
            raise ProtocolError(Refusal.WRONG_SHAPE, "shares for other phones than its neighbours")
        self._shares[seat] = shares
        self._heard(phone)

    def forward(self) -> dict[str, Shares]:
        self._end(Collecting.SHARES, least_reports(len(self._names)))
        boxes = {}
        for seat in sorted(self._shares):
            senders = self._sharers_around(seat) - {seat}
            boxes[seat] = {sender: self._shares[sender][seat] for sender in senders}
        return self._ask(Collecting.REPORTS, boxes)

    def add_report(self, phone: str, data: bytes) -> None:
        """Add a report: its phone is a survivor, even if it then vanishes."""
        self._expect(phone, Collecting.REPORTS)
        if len(data) != len(self._sum.data):
            raise ProtocolError(Refusal.WRONG_SHAPE)
        self._sum.add(Words(data, self.scale.bits))
        self._survivors.add(self._seats[phone])
        if self._min_cohorts.get(phone, 0) > least_reports(len(self._names)):
            self._provisional[phone] = data
        if all(self._min_cohorts[each] <= len(self._survivors) for each in self._provisional):
            self._provisional.clear()
        self._heard(phone)

    @property
    def survivors(self) -> set[str]:
        return {self._names[seat] for seat in self._survivors}

    def close(self) -> dict[str, Survivors]:
        """Take no more reports, and ask for shares. Late phones are asked too, since they hold some."""
        self._take_out_provisional()
        self._end(Collecting.REPORTS, least_reports(len(self._names)))
        if not self._circle.connects(self._survivors):
            raise RoundDropped("the phones that reported fall into separate groups")
        near = {seat: sorted(self._circle.around(seat) & self._survivors) for seat in sorted(self._shares)}
        self._revealed = {seat: {} for seat in near if near[seat]}
        self._lacking = set(self._revealed)
        willing = [seat for seat in near if len(near[seat]) >= least_reports(self._circle.holders)]
        return self._ask(Collecting.REVEALED, {seat: near[seat] for seat in willing})

    def add_revealed(self, phone: str, revealed: Revealed) -> None:
        self._expect(phone, Collecting.REVEALED)
        holder = self._seats[phone]
        if revealed.keys() != self._sharers_around(holder):
            raise ProtocolError(Refusal.WRONG_SHAPE, "shares of other phones than its neighbours")
        for seat in self._lacking.intersection(revealed):
            self._revealed[seat][holder] = revealed[seat]
            if len(self._revealed[seat]) == least_shares(self._circle.holders):
                self._lacking.remove(seat)
        self._heard(phone)

    @property
    def can_unmask(self) -> bool:
        """Whether enough shares have been revealed, so that there is no need to wait for the rest."""
        return self.stage is Collecting.REVEALED and not self._lacking

    def unmask(self) -> Total:
        self._end(Collecting.REVEALED, 0)
        if self._lacking:
            raise RoundDropped("too few phones stayed to take the masks off")
        self._sum.apply([mask for seat in self._revealed for mask in self._undoing(seat)])
        if total := total_of(self._sum, self.scale, len(self._survivors)):
            return total
        raise RoundDropped("a report was damaged, or masked wrongly")

    def _undoing(self, seat: int) -> list[Mask]:
        """The masks that cancel what this seat has left in the sum."""
        keys, secret = self._keys[self._names[seat]], shamir.combine(self._revealed[seat])
        if seat in self._survivors:
            if commitment(secret) == keys.commitment:
                return [own_mask(secret).opposite()]
        elif (pairing := KeyPair(secret)).public == keys.pairing:
            neighbours = self._circle.around(seat) & self._survivors
            return [pairing.mask(seat, near, self._keys[self._names[near]].pairing) for near in neighbours]
        raise RoundDropped("a phone gave a wrong share")

    def _take_out_provisional(self) -> None:
        """Treat a report as late if the sum is smaller than was promised, so that one phone's demand loses no round."""
        for phone in sorted(self._provisional, key=self._min_cohorts.__getitem__, reverse=True):
            if len(self._survivors) < self._min_cohorts[phone]:
                self._sum.add(Words(self._provisional[phone], self.scale.bits), subtract=True)
                self._survivors.remove(self._seats[phone])
                self._answered.remove(phone)
        self._provisional.clear()

    def _sharers_around(self, seat: int) -> set[int]:
        return {near for near in self._circle.around(seat) if near in self._shares}

    def _expect(self, phone: str, stage: Collecting) -> None:
        if self.stage > stage:
            raise ProtocolError(Refusal.LATE)
        if self.stage < stage:
            raise ProtocolError(Refusal.MALFORMED, "an answer before its question")
        if phone not in self.waiting_for:
            raise ProtocolError(Refusal.DUPLICATE if phone in self._answered else Refusal.UNINVITED)

    def _heard(self, phone: str) -> None:
        self.waiting_for.remove(phone)
        self._answered.add(phone)

    def _end(self, stage: Collecting, least: int) -> None:
        if self.stage is not stage:
            raise RuntimeError(f"the round is collecting {self.stage.name}, not {stage.name}")
        self.stage, self.waiting_for = Collecting.NOTHING, set()
        if len(self._answered) < least:
            raise RoundDropped(f"{len(self._answered)} phones sent {stage.name.lower()}, and it takes {least}")

    def _ask(self, stage: Collecting, questions: dict[int, _Question]) -> dict[str, _Question]:
        named = {self._names[seat]: question for seat, question in questions.items()}
        self.stage, self.waiting_for, self._answered = stage, set(named), set()
        return named
