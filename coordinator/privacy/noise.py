"""The noised average of each round.

Whoever has the key can take the noise off again. And whoever sees two different sums under one round's noise learns
their exact difference. So a round's result must be safe in a checkpoint before anyone sees it, and no resume may go
back behind a round that was seen.
"""

import math
import os
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fedkeys.coordinator.privacy.accounting import Guarantee
from fedkeys.coordinator.privacy.correlation import Reals
from fedkeys.coordinator.privacy.participation import Limits, Participation
from fedkeys.errors import InputError, RunError

KEY_BYTES = 32


# Covers float32's error in a report's norm.
_CLIPPING_MARGIN = 1.0001


@dataclass(frozen=True)
class Noise:
    """The differential privacy that a run is asked for, by either an ε or a noise multiplier."""

    epsilon: float | None
    multiplier: float | None
    delta: float
    clip_norm: float
    limits: Limits
    repeatable: bool
    scale: float = 1.0
    """Below 1 in a study: the noise is that of a fleet and a cohort 1 / `scale` times as large, and protects nobody."""

    @property
    def protects(self) -> bool:
        """Tell whether the guarantee is real, and not a study's."""
        return not self.repeatable and self.scale == 1

    @property
    def max_norm(self) -> float:
        return _CLIPPING_MARGIN * self.clip_norm

    def guarantee(self, earlier: Guarantee | None) -> Guarantee:
        """Work out the guarantee, or extend the one that a resumed run began with."""
        if earlier:
            return earlier.extended(self.limits.rounds, self.epsilon)
        if self.epsilon:
            return Guarantee.for_epsilon(self.epsilon, self.delta, self.limits)
        return Guarantee.for_noise(self.multiplier or 0, self.delta, self.limits)


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def gaussians(key: bytes, round: int, length: int) -> Reals:
    """Draw independent standard normals: Box–Muller on an AES-CTR stream that belongs to this round alone."""
    pairs = -(-length // 2)
    stream = Cipher(algorithms.AES(key), modes.CTR(round.to_bytes(8) + bytes(8))).encryptor().update(bytes(12 * pairs))
    # 63 bits for the radius, so that the tails reach past 9 deviations.
    radius = np.sqrt(-2 * np.log((np.frombuffer(stream, "<u8", pairs) >> 1) * 2.0**-63 + 2.0**-64))
    angle = np.frombuffer(stream, "<i4", offset=8 * pairs).astype(np.float32) * np.float32(math.pi / 2**31)
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:length]


class PrivateAverage:
    """Noises each round's sum. Checkpoints hold only `participation`: a resume rebuilds the rest from the key."""

    def __init__(
        self,
        guarantee: Guarantee,
        participation: Participation,
        key: bytes,
        *,
        length: int,
        max_norm: float,
        cohort: float,
        scale: float = 1.0,
    ) -> None:
        """`cohort` is what every sum is divided by, however many phones are in it."""
        if len(key) != KEY_BYTES:
            raise InputError("The key to this run's noise is damaged, so the run can't go on.")
        self.guarantee, self.participation = guarantee, participation
        self._key, self._length, self._cohort, self._scale = key, length, cohort, scale
        self._deviation = scale * guarantee.noise_multiplier * max_norm
        self._buffers = [np.zeros(length) for _ in guarantee.correlation.decays]
        for round in range(1, participation.released + 1):
            self._next_noise(round)

    def spent(self, rounds: int) -> float | None:
        """Give ε so far. With scaled noise there is none."""
        return self.guarantee.spent(rounds) if self._scale == 1 else None

    def may_invite(self, phone: str, round: int) -> bool:
        return self.participation.allows(phone, round, self.guarantee.limits)

    def release(self, round: int, total: NDArray[np.floating], phones: Set[str]) -> NDArray[np.float32]:
        """Give the noised average. To `total`, each of `phones` has added one vector no longer than `max_norm`.

        Rounds count from 1. A dropped round is just left out: its noise comes with the next, where it still cancels.
        """
        record = self.participation
        if not record.released < round <= self.guarantee.limits.rounds:
            raise RunError(f"Round {round} has had its noise already, or lies beyond those that were accounted for.")
        if not all(self.may_invite(phone, round) for phone in phones):
            raise RunError(f"Round {round} holds a phone that has taken part too often or too recently.")
        noise = sum(self._next_noise(each) for each in range(record.released + 1, round + 1))
        record.released = round
        for phone in sorted(phones):
            record.rounds.setdefault(phone, []).append(round)
        return ((total + self._deviation * noise) / self._cohort).astype(np.float32)

    def _next_noise(self, round: int) -> Reals:
        """Solves C × noise = Z for one more row. Each buffer is a decaying sum of the rows so far."""
        correlation, noise = self.guarantee.correlation, gaussians(self._key, round, self._length)
        for buffer, scale in zip(self._buffers, correlation.scales, strict=True):
            noise -= scale * buffer
        for buffer, decay in zip(self._buffers, correlation.decays, strict=True):
            buffer *= decay
            buffer += noise
        return noise
