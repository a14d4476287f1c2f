"""How fast a simulated phone trains and transfers, and how it fails: by dropping out, or by sending bad updates."""

import math
from typing import NamedTuple

import numpy as np

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.transfers import clipped, norm
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Array


class Hardware(NamedTuple):
    chars_per_second: float
    bytes_down_per_second: float
    bytes_up_per_second: float
    latency: float


MEDIAN_PHONE = Hardware(100.0, 2_000_000.0, 700_000.0, 0.05)
# Log-normal, after Yang et al. (WWW 2021): the fastest tenth train 2.7 times as fast as the slowest.
_SPREAD = Hardware(math.log(2.7) / (2 * 1.2816), 0.5, 0.7, 0.4)


def hardware_of(seed: int, phone: int) -> Hardware:
    rng = generator(seed, "hardware", phone)
    return Hardware(*(median * rng.lognormal(0, spread) for median, spread in zip(MEDIAN_PHONE, _SPREAD, strict=True)))


class Dropout(NamedTuple):
    share_done: float
    """How far training had come."""
    seconds_away: float


def draw_dropout(seed: int, phone: int, assignment: int, rate: float) -> Dropout | None:
    """Draw whether the phone is picked up or loses its Wi-Fi. Sessions that just end explain few drop-outs."""
    rng = generator(seed, "dropout", phone, assignment)
    return Dropout(rng.random(), rng.uniform(30, 180)) if rng.random() < rate else None


_EXAGGERATION = 10


def is_faulty(seed: int, phone: int, rate: float) -> bool:
    return rate > 0 and generator(seed, "faulty", phone).random() < rate


def corrupted(fault: str, change: Array, weight: float, rng: np.random.Generator) -> tuple[Array, float]:
    """Spoil an update: `flip` pulls the other way and `noise` anywhere, and both overstate change and weight."""
    if fault == "flip":
        direction = -change
    else:
        noise = rng.standard_normal(len(change), np.float32)
        direction = noise * np.float32(norm(change) / norm(noise))
    return clipped(_EXAGGERATION * direction, limits.REPORT_NORM / 2), _EXAGGERATION * weight
