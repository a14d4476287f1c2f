"""The bad updates that a simulated phone can be made to send."""

import numpy as np

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.transfers import clipped, norm
from fedkeys.models.weights import Array

_EXAGGERATION = 10


def corrupted(fault: str, change: Array, weight: float, rng: np.random.Generator) -> tuple[Array, float]:
    """Spoil an update: `flip` pulls the other way and `noise` anywhere, and both overstate change and weight."""
    if fault == "flip":
        direction = -change
    else:
        noise = rng.standard_normal(len(change), np.float32)
        direction = noise * np.float32(norm(change) / norm(noise))
    return clipped(_EXAGGERATION * direction, limits.REPORT_NORM / 2), _EXAGGERATION * weight
