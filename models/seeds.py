"""Every random draw has a generator of its own, so no result depends on the order of events."""

import hashlib
import json

import numpy as np


def generator(seed: int, purpose: str, *keys: int | str) -> np.random.Generator:
    """Make the generator for one purpose, keyed further by such things as a phone and an assignment."""
    digest = hashlib.sha256(json.dumps([seed, purpose, *keys]).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16], "little"))
