"""Differential privacy: Gaussian noise is added to each round's sum, here in `Noised.close`.

`privacy/` works out how much, and keeps the ledger that stops any draw of it from being used twice.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedkeys.aggregators.interface import HEAVIEST_SHARE, Aggregator, Terms, Total
from fedkeys.aggregators.masked import Masked
from fedkeys.aggregators.memory import Memory
from fedkeys.aggregators.privacy.accounting import Guarantee, Noise
from fedkeys.aggregators.privacy.correlation import Reals
from fedkeys.aggregators.privacy.ledger import Ledger, Release
from fedkeys.aggregators.privacy.participation import Participation
from fedkeys.aggregators.sum import Sum
from fedkeys.errors import InputError, RunError
from fedkeys.models.lineage import Spent, spent_on
from fedkeys.models.weights import flatten, size_of, unflatten

# Covers float32's error in a report's norm.
_CLIPPING_MARGIN = 1.0001


@dataclass
class Noised(Aggregator):
    """Adds noise to a sum, to which no phone has added more than a fixed norm, nor too often."""

    inner: Aggregator
    asked: Noise
    name = "differential privacy"

    def __post_init__(self) -> None:
        if type(self.inner) not in (Sum, Masked):
            raise InputError(f"{self.inner.name} is no plain sum, so it can't go with differential privacy.")
        self.ledger = Ledger.new()
        """A run replaces it with the one in its folder."""

    @property
    def noise(self) -> "Noised":
        return self

    def start(self, memory: Memory) -> None:
        """Put the guarantee into the memory, whose checkpoints then hold a resume to it."""
        self.guarantee: Guarantee = self.asked.guarantee(memory.guarantee)
        self._taken_part = memory.participation or Participation()
        memory.guarantee, memory.participation = self.guarantee, self._taken_part
        self._earlier = spent_on(self.asked.people, memory.sources or [])
        self._buffers: list[Reals] = []
        self._drawn = 0
        self.inner.start(memory)

    def spent(self, rounds: int) -> Spent:
        """Give what the run itself has spent of each person's privacy in so many rounds."""
        return Spent(self.guarantee.spent(max(rounds, self.ledger.last_round)), self.guarantee.delta)

    def spent_in_all(self, rounds: int) -> Spent | None:
        """Add what the first model had spent on the same people. If it learned from them freely, there is no bound."""
        return self._earlier and self._earlier.plus(self.spent(rounds))

    def admits(self, phone: str, round: int) -> bool:
        return self._taken_part.allows(phone, round, self.guarantee.limits)

    def open(self, terms: Terms) -> Terms:
        self._terms, self._length = terms, terms.length + size_of(terms.extras)
        # The size of a sparse report would tell of its text without noise.
        return self.inner.open(replace(terms.within(self.asked.clip_norm, HEAVIEST_SHARE), strict=True, sparse=False))

    def close(self, number: int) -> Total | None:
        """Give the noised sum, which the ledger holds by then. A round that is run again gives what it gave before."""
        total, terms = self.inner.close(number), self._terms
        # With the change and the extras each in units of its bound, a report that has both has a norm of √2.
        longest = _CLIPPING_MARGIN * math.sqrt(2 if terms.extras else 1)
        multiplier = self.asked.scale * self.guarantee.noise_multiplier
        deviation = multiplier * (longest * self.asked.clip_norm)
        if total and number > self.ledger.last_round:
            self._check(number, total)
            noised = self._noise_until(number)
            noised[: terms.length] *= deviation
            noised[terms.length :] *= multiplier * longest * terms.extras_bound
            noised += np.append(total.change / total.heaviest, flatten(total.extras))
            self.ledger.record(Release(number, sorted(total.phones), noised.tobytes()))
        if not (release := self.ledger.release_of(number)):
            return None
        self._taken_part.count(release.phones, number)
        change, rest = np.split(np.frombuffer(release.total), [terms.length])
        extras = unflatten(rest.astype(np.float32), terms.extras)
        # A mean divides by the cohort that was wanted, however many reported.
        return Total(change, self.asked.cohort, set(release.phones), extras, noise=deviation)

    def _check(self, number: int, total: Total) -> None:
        if not self._taken_part.released < number <= self.guarantee.limits.rounds:
            raise RunError(f"Round {number} has had its noise already, or lies beyond those that were accounted for.")
        if not all(self.admits(phone, number) for phone in total.phones):
            raise RunError(f"Round {number} holds a phone that has taken part too often or too recently.")

    def _noise_until(self, number: int) -> Reals:
        """Give a round's noise. A correlated one comes with that of the empty rounds before it, so that it cancels."""
        if not self.asked.correlated:
            return gaussians(self.ledger.key_of(number), number, self._length)
        while self._drawn < self._taken_part.released:  # a resume rebuilds the buffers from the keys
            self._next_noise()
        return sum((self._next_noise() for _ in range(self._drawn, number)), np.zeros(self._length))

    def _next_noise(self) -> Reals:
        """Solve C × noise = Z for one more row. Each buffer is a decaying sum of the rows so far."""
        correlation = self.guarantee.correlation
        self._drawn += 1
        self._buffers = self._buffers or [np.zeros(self._length) for _ in correlation.decays]
        noise = gaussians(self.ledger.key_of(self._drawn), self._drawn, self._length)
        for buffer, scale in zip(self._buffers, correlation.scales, strict=True):
            noise -= scale * buffer
        for buffer, decay in zip(self._buffers, correlation.decays, strict=True):
            buffer *= decay
            buffer += noise
        return noise


def gaussians(key: bytes, round: int, length: int) -> Reals:
    """Draw independent standard normals: Box–Muller on an AES-CTR stream that belongs to this round alone."""
    pairs = -(-length // 2)
    stream = Cipher(algorithms.AES(key), modes.CTR(round.to_bytes(8) + bytes(8))).encryptor().update(bytes(12 * pairs))
    # 63 bits for the radius, so that the tails reach past 9 deviations.
    radius = np.sqrt(-2 * np.log((np.frombuffer(stream, "<u8", pairs) >> 1) * 2.0**-63 + 2.0**-64))
    angle = np.frombuffer(stream, "<i4", offset=8 * pairs).astype(np.float32) * np.float32(math.pi / 2**31)
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:length]
