"""How fast a simulated phone trains and transfers, and whether it drops out or is faulty."""

import math
from typing import NamedTuple

from fedkeys.device_sim.phone.jobs import MEDIAN_CHARS_PER_SECOND
from fedkeys.models.seeds import generator


class Hardware(NamedTuple):
    chars_per_second: float
    bytes_down_per_second: float
    bytes_up_per_second: float
    latency: float


MEDIAN_PHONE = Hardware(MEDIAN_CHARS_PER_SECOND, 2_000_000.0, 700_000.0, 0.05)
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


def is_faulty(seed: int, phone: int, rate: float) -> bool:
    return rate > 0 and generator(seed, "faulty", phone).random() < rate
