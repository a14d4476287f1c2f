"""Faulty and dishonest phones, whose reports are well formed and pass every check."""

import numpy as np

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.tensors import clipped, norm
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Array

_EXAGGERATION = 10


def is_faulty(seed: int, phone: int, rate: float) -> bool:
    return rate > 0 and generator(seed, "faulty", phone).random() < rate


def spoiled(fault: str, change: Array, weight: float, rng: np.random.Generator) -> tuple[Array, float]:
    """`flip` pulls the other way and `noise` anywhere; both overstate their change and their weight."""
    if fault == "flip":
        direction = -change
    else:
        noise = rng.standard_normal(len(change), np.float32)
        direction = noise * np.float32(norm(change) / norm(noise))
    return clipped(_EXAGGERATION * direction, limits.REPORT_NORM / 2), _EXAGGERATION * weight
