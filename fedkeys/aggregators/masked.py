"""Secure aggregation: each report is masked, so that the server learns only the sum (Bonawitz et al. 2017).

`broker/masking/` has the cryptography, and `coordinator/rounds/masked.py` times the exchange of keys and shares.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from fedkeys.aggregators.interface import HEAVIEST_SHARE, Aggregator, Counts, Terms, Total, Upload
from fedkeys.aggregators.memory import Memory
from fedkeys.aggregators.sum import Sum
from fedkeys.broker.masking.encoding import Tallies, encode_report
from fedkeys.broker.masking.masked_sum import MaskedSum
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.scale import Scale
from fedkeys.errors import InputError, named
from fedkeys.models.weights import Array, size_of, unflatten

_WEIGHT_STEPS = 2**20


@dataclass
class Masked(Aggregator):
    """Works out a plain sum without seeing any of its terms."""

    inner: Aggregator

    def __post_init__(self) -> None:
        if type(self.inner) is not Sum:
            raise InputError(f"{self.inner.name} needs to see single reports, which {self.name} hides.")

    @property
    def name(self) -> str:
        return named("secure", True)

    @property
    def masks(self) -> "Masked":
        return self

    @staticmethod
    def on_phone(change: Array, extras: Array, counts: Counts, invite: Invite, rng: np.random.Generator) -> bytes:
        """Round a change, its extras and the counts to whole numbers. They get their masks once those are agreed."""
        assert invite.scale
        share = round(counts.weight / invite.max_weight * invite.scale.max_weight)
        nats = counts.loss * counts.chars
        tallies = Tallies(share, counts.chars, counts.steps, counts.scored, counts.correct, nats, counts.bits)
        shares = extras.astype(np.float64) / (invite.max_extras or limits.REPORT_NORM)
        return encode_report(change, tallies, invite.scale, rng, shares)

    def start(self, memory: Memory) -> None:
        self._memory = memory

    def open(self, terms: Terms) -> Terms:
        self._terms = dataclasses.replace(terms.within(terms.max_norm, HEAVIEST_SHARE), sparse=False)
        self.phones: set[str] = set()
        """Those in the sum, once it is unmasked."""
        self.tallies = Tallies(0)
        self._numbers, self._shares = np.zeros(1), 0.0
        return self._terms

    def seat(self, invites: Mapping[str, Invite]) -> dict[str, Invite]:
        """Begin the sum of these phones, and add to their invitations how they must round."""
        terms = self._terms
        if terms.strict:
            scale = Scale.for_privacy(len(invites), terms.max_norm, _WEIGHT_STEPS)
        else:
            peak = self._memory.peak if terms.alike and not terms.extras else None
            scale = Scale.fitted(len(invites), terms.max_norm, _WEIGHT_STEPS, peak)
        promised = {phone: invite.min_cohort for phone, invite in invites.items()}
        self.sum = MaskedSum(invites, scale, terms.length + size_of(terms.extras), promised)
        return {phone: replace(invite, encoding=Encoding.MASKED, scale=scale) for phone, invite in invites.items()}

    def add(self, upload: Upload) -> None:
        self.sum.add_report(upload.phone, upload.data)

    def unmask(self) -> None:
        """Take the masks off the sum, or raise RoundDropped."""
        unmasked = self.sum.unmask()
        self.phones, self.tallies = self.phones | self.sum.survivors, unmasked.tallies
        self._numbers = self._numbers + unmasked.change
        self._shares += unmasked.shares
        if unmasked.shares and not self._terms.strict:
            self._memory.peak = unmasked.peak

    def close(self, number: int) -> Total | None:
        if not self.phones:
            return None
        change, extras = np.split(self._numbers, [self._terms.length])
        extras = extras / self.sum.scale.max_value * self._terms.extras_bound
        return Total(change, self._shares, self.phones, unflatten(extras.astype(np.float32), self._terms.extras))
