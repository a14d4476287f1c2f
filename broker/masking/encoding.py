"""A phone's change and counts as whole numbers on a shared scale, and their sum as real numbers again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedkeys.broker.masking.keys import Mask
from fedkeys.broker.masking.scale import Scale
from fedkeys.broker.masking.words import Words
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.tensors import norm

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

    def mean(self) -> NDArray[np.float32] | None:
        """None if nothing had any weight."""
        return (self.change / self.shares).astype(np.float32) if self.shares else None


def masked_report(
    change: NDArray[np.float32], tallies: Tallies, scale: Scale, masks: Sequence[Mask], rng: np.random.Generator
) -> bytes:
    """Clips, weights, rounds and masks. Two different reports under the same masks would show their difference."""
    exact = change.astype(np.float64) if scale.strict or scale.bits > 16 else change
    length = math.sqrt(np.square(exact).sum()) if scale.strict else norm(change)
    if not math.isfinite(length + tallies.nats + tallies.bits):
        raise ProtocolError(Refusal.NOT_FINITE)
    weight = min(tallies.weight, scale.max_weight)
    factor = weight / scale.max_weight * scale.max_norm / max(length, scale.max_norm)
    peak = factor * float(max(change.max(), -change.min()))
    if scale.strict:
        values = np.trunc(exact * (_STRICT_MARGIN * factor / scale.step))
    else:
        values = exact * (factor / scale.step)
        values += rng.random(len(values), np.float32)
        np.floor(values, out=values)
    counts = [weight, tallies.chars, tallies.steps, tallies.scored, tallies.correct]
    reals = [tallies.nats * _LOSS_UNITS, tallies.bits * _LOSS_UNITS, peak / scale.max_norm * _PEAK_UNITS]
    whole = [min(max(round(tally), 0), 2**63 // scale.invited) for tally in (*counts, *reals)]
    words = Words.of(whole, values.clip(-scale.levels, scale.levels, out=values), scale.bits)
    words.apply(masks)
    return bytes(words.data)


def total_of(words: Words, scale: Scale, reports: int) -> Total | None:
    """None if no honest phones could have sent this sum."""
    weight, chars, steps, scored, correct, nats, bits, peaks = words.tallies
    if not words.intact or weight > reports * scale.max_weight or correct > scored:
        return None
    tallies = Tallies(weight, chars, steps, scored, correct, nats / _LOSS_UNITS, bits / _LOSS_UNITS)
    peak = min(peaks / _PEAK_UNITS / reports, 1.0) * scale.max_norm
    return Total(words.values * scale.step, tallies, weight / scale.max_weight, peak)
