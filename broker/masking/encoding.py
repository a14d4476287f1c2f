"""A phone's change and counts as whole numbers that wrap around, and their sum as real numbers again."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fedkeys.broker.masking.keys import Mask
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.scale import HEAD_BYTES, TALLIES, Scale
from fedkeys.broker.protocol.transfers import norm
from fedkeys.cpu import default_workers

_AES_BLOCK = 16
_MASKS_WORTH_A_THREAD = 16


class Words:
    """Views a buffer as 64-bit tallies, a 64-bit check and a word for each weight, all little-endian."""

    def __init__(self, data: bytes | bytearray | memoryview, bits: int) -> None:
        self.data, self._bits = data, bits
        self._head = np.frombuffer(data, "<u8", TALLIES + 1)
        self._body = np.frombuffer(data, f"<u{bits // 8}", offset=HEAD_BYTES)

    @classmethod
    def zeros(cls, length: int, bits: int) -> "Words":
        return cls(bytearray(HEAD_BYTES + length * bits // 8), bits)

    @classmethod
    def of(cls, tallies: Sequence[int], values: NDArray[np.floating], bits: int) -> "Words":
        """Pack tallies and values, which must be whole numbers already."""
        words = cls.zeros(len(values), bits)
        words.values[:] = values
        words._head[:] = np.array([*tallies, words._checksum()], np.uint64)
        return words

    @property
    def tallies(self) -> list[int]:
        return [int(word) for word in self._head[:TALLIES]]

    @property
    def values(self) -> NDArray[np.signedinteger]:
        return self._body.view(f"<i{self._bits // 8}")

    @property
    def intact(self) -> bool:
        """True of any sum of plain reports. False once a mask is left over or a word has changed by accident."""
        return int(self._head[TALLIES]) == self._checksum()

    def add(self, other: "Words", subtract: bool = False) -> None:
        operation = np.subtract if subtract else np.add
        operation(self._head, other._head, out=self._head)
        operation(self._body, other._body, out=self._body)

    def apply(self, masks: Sequence[Mask]) -> None:
        """Add or subtract masks, in place. Many are shared out among threads, since AES releases Python's lock."""
        threads = min(default_workers(), len(masks) // _MASKS_WORTH_A_THREAD)
        if threads < 2:
            self._apply_in_turn(masks)
            return
        sums = [Words.zeros(len(self._body), self._bits) for _ in range(threads)]
        shares = [masks[first::threads] for first in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            for each in pool.map(Words._apply_in_turn, sums, shares):
                self.add(each)

    def _apply_in_turn(self, masks: Sequence[Mask]) -> "Words":
        """Apply each mask, which is the AES-CTR key stream of its seed."""
        zeros, stream = bytes(len(self.data)), bytearray(len(self.data) + _AES_BLOCK)
        random = Words(memoryview(stream)[:-_AES_BLOCK], self._bits)
        for mask in masks:
            Cipher(algorithms.AES(mask.seed), modes.CTR(bytes(_AES_BLOCK))).encryptor().update_into(zeros, stream)
            self.add(random, mask.subtract)
        return self

    def _checksum(self) -> int:
        # In the top bits it wraps as the words do, so the sum of checks tells no more than the sum of words.
        return int(self._body.sum(dtype=self._body.dtype)) << (64 - self._bits)


_LOSS_UNITS = 2**16
_PEAK_UNITS = 2**40
# Far more than float64 can lose in the norm of the largest model.
_STRICT_MARGIN = 1 - 1e-7


class Tallies(msgspec.Struct, frozen=True):
    """What a plain report says in the open."""

    weight: int
    chars: int = 0
    steps: int = 0
    scored: int = 0
    correct: int = 0
    nats: float = 0.0
    """The training loss times `chars`."""
    bits: float = 0.0


@dataclass(frozen=True)
class Total:
    change: NDArray[np.float64]
    """The sum of the clipped changes, each times its weight / `max_weight`."""
    tallies: Tallies
    shares: float
    """The sum of weight / `max_weight`."""
    peak: float
    """The mean of the phones' largest entries, before clamping."""


def encode_report(
    change: NDArray[np.float32],
    tallies: Tallies,
    scale: Scale,
    rng: np.random.Generator,
    extras: NDArray[np.float64] | None = None,
) -> bytes:
    """Clip, weight and round a change into `Words`, which are still to be masked.

    Any `extras` follow it without a weight, as shares of their bound, for which a word's whole range stands.
    """
    exact = change.astype(np.float64) if scale.strict or scale.bits > 16 else change
    length = math.sqrt(np.square(exact).sum()) if scale.strict else norm(change)
    if not math.isfinite(length + tallies.nats + tallies.bits):
        raise ProtocolError(Refusal.NOT_FINITE)
    weight = min(tallies.weight, scale.max_weight)
    factor = weight / scale.max_weight * scale.max_norm / max(length, scale.max_norm)
    peak = factor * float(max(change.max(), -change.min()))
    values = _rounded(exact, factor, scale.step, scale.strict, rng)
    if extras is not None and len(extras):
        shortening = 1 / max(1.0, math.sqrt(extras @ extras))
        values = np.append(values, _rounded(extras, shortening, 1 / scale.levels, scale.strict, rng))
    counts = [weight, tallies.chars, tallies.steps, tallies.scored, tallies.correct]
    reals = [tallies.nats * _LOSS_UNITS, tallies.bits * _LOSS_UNITS, peak / scale.max_norm * _PEAK_UNITS]
    whole = [min(max(round(tally), 0), 2**63 // scale.invited) for tally in (*counts, *reals)]
    return bytes(Words.of(whole, values.clip(-scale.levels, scale.levels, out=values), scale.bits).data)


def _rounded(
    vector: NDArray[np.floating], factor: float, step: float, strict: bool, rng: np.random.Generator
) -> NDArray[np.floating]:
    if strict:
        return np.trunc(vector * (_STRICT_MARGIN * factor / step))
    values = vector * (factor / step)
    values += rng.random(len(values), np.float32)
    return np.floor(values, out=values)


def total_of(words: Words, scale: Scale, reports: int) -> Total | None:
    """Decode an unmasked sum, or give None if no honest phones could have sent it."""
    weight, chars, steps, scored, correct, nats, bits, peaks = words.tallies
    if not words.intact or weight > reports * scale.max_weight or correct > scored:
        return None
    tallies = Tallies(weight, chars, steps, scored, correct, nats / _LOSS_UNITS, bits / _LOSS_UNITS)
    peak = min(peaks / _PEAK_UNITS / reports, 1.0) * scale.max_norm
    return Total(words.values * scale.step, tallies, weight / scale.max_weight, peak)
