"""Whom to invite, among the phones that are there."""

from collections.abc import Sequence
from heapq import nsmallest
from typing import Protocol

import msgspec
import numpy as np


class Candidate(msgspec.Struct, frozen=True, gc=False):
    """All that the coordinator knows about a phone."""

    phone: str
    invited: int
    reported: int
    passes: float
    """About how many times it has been asked to train on its whole text."""
    text_size: int = 0
    """Its training characters, to the nearest power of two; 0 if it didn't say."""
    loss: float | None = None
    """In nats, in its last accepted report. None before the first, and where reports are masked."""


class Selection(Protocol):
    def __call__(self, candidates: Sequence[Candidate], count: int, rng: np.random.Generator, /) -> Sequence[Candidate]:
        """Up to `count` of the candidates, which come sorted by name."""


def at_random(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
    return [candidates[index] for index in rng.permutation(len(candidates))[:count].tolist()]


def freshest_first(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
    """Prefer text that the model has seen least, or it memorises the few phones that are always online."""
    return nsmallest(count, at_random(candidates, len(candidates), rng), key=lambda candidate: candidate.passes)


SELECTIONS: dict[str, Selection] = {"random": at_random, "freshest": freshest_first}
