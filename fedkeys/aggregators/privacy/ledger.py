"""The keys to a run's noise, and the record of the rounds whose noise is spent.

Whoever sees two sums under one round's noise learns their exact difference. So a noised sum is stored here before
anyone sees it, and a round that is run again gets that sum back, whichever phones report the second time. Keys and
record share one file, so the record can't be lost while the noise can still be drawn.
"""

import os
from collections.abc import Callable
from typing import Self

import msgspec
from msgspec.structs import replace

from fedkeys.aggregators.privacy.accounting import Guarantee
from fedkeys.errors import InputError

KEY_BYTES = 32
# A resume can go back to the older of two checkpoints, and the run may have been a round past the newer.
_RELEASES_KEPT = 2


class Release(msgspec.Struct, frozen=True):
    round: int
    phones: list[str]
    total: bytes
    """The noised sum, in float64."""


class Ledger(msgspec.Struct, dict=True):
    keys: dict[int, bytes]
    """Each by the first round whose noise it gives."""
    releases: list[Release] = []
    forgotten: int = 0
    """The last round whose release is no longer held."""
    guarantee: Guarantee | None = None
    """What the noise was sized for. It holds a run to that until there is a checkpoint."""

    def __post_init__(self) -> None:
        self.store: Callable[[bytes], None] = lambda _: None
        """Writes the ledger durably, or raises."""

    @classmethod
    def new(cls, key: bytes | None = None) -> Self:
        return cls({1: key or os.urandom(KEY_BYTES)})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) == KEY_BYTES:  # earlier releases stored only a key
            return cls.new(data)
        try:
            return msgspec.msgpack.decode(data, type=cls)
        except msgspec.DecodeError:
            raise InputError("The key to this run's noise is damaged, so the run can't go on.") from None

    @property
    def last_round(self) -> int:
        return self.releases[-1].round if self.releases else 0

    def key_of(self, round: int) -> bytes:
        return self.keys[max(first for first in self.keys if first <= round)]

    def release_of(self, round: int) -> Release | None:
        return next((each for each in self.releases if each.round == round), None)

    def resume(self, released: int) -> None:
        """Go on from a checkpoint's last noised round. New rounds get a new key, which no copy of the folder has."""
        if released < self.forgotten:
            raise InputError(
                f"This run has spent the noise of round {self.last_round}, and its newest whole checkpoint is too old "
                "to catch up from. It can't go on, since rounds would count twice."
            )
        self.keys[max(released, self.last_round) + 1] = os.urandom(KEY_BYTES)

    def record(self, release: Release) -> None:
        """Store a release. Only then may anyone see it."""
        releases, forgotten = [*self.releases, release], self.forgotten
        if len(releases) > _RELEASES_KEPT:
            forgotten = releases.pop(0).round
        self.store(msgspec.msgpack.encode(replace(self, releases=releases, forgotten=forgotten)))
        self.releases, self.forgotten = releases, forgotten

    def save(self) -> None:
        self.store(msgspec.msgpack.encode(self))
