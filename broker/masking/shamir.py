"""Shamir's secret sharing over a prime field. Secrets and shares are 32 bytes, and a holder is a seat."""

import math
import secrets
from collections.abc import Iterable, Mapping
from functools import lru_cache

_PRIME = 2**255 - 19


def new_secret() -> bytes:
    return secrets.randbelow(_PRIME).to_bytes(32, "little")


def split(secret: bytes, holders: Iterable[int], threshold: int) -> dict[int, bytes]:
    """Split a secret so that any `threshold` of the shares give it, and fewer say nothing about it."""
    polynomial = [secrets.randbelow(_PRIME) for _ in range(threshold - 1)] + [int.from_bytes(secret, "little")]
    shares = {}
    for holder in holders:
        value = 0
        for coefficient in polynomial:
            value = value * (holder + 1) + coefficient
        shares[holder] = (value % _PRIME).to_bytes(32, "little")
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    """Recover a secret. Wrong shares, or too few, silently give a wrong one: the caller must check."""
    terms = zip(_lagrange_weights(tuple(shares)), shares.values(), strict=True)
    return (sum(weight * int.from_bytes(share, "little") for weight, share in terms) % _PRIME).to_bytes(32, "little")


@lru_cache(maxsize=1)  # in a complete graph, the same holders answer for every secret
def _lagrange_weights(holders: tuple[int, ...]) -> list[int]:
    weights = []
    for holder in holders:
        others = [other for other in holders if other != holder]
        below = math.prod(other - holder for other in others)
        weights.append(math.prod(other + 1 for other in others) * pow(below, -1, _PRIME) % _PRIME)
    return weights
