"""Whose text a model has learned from, and at what cost to their privacy. A model's file carries this."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

OWN_TEXT = "own"


class Spent(NamedTuple):
    epsilon: float
    delta: float

    def plus(self, other: "Spent") -> "Spent":
        return Spent(self.epsilon + other.epsilon, self.delta + other.delta)


class Source(msgspec.Struct, frozen=True):
    """One run that a model learned in."""

    people: str | None
    """The name of a built-in corpus, `OWN_TEXT`, or None where the run couldn't know."""
    spent: Spent | None = None
    """None unless noise protected them."""


def spent_on(people: str | None, sources: Iterable[Source]) -> Spent | None:
    """Add up what earlier runs may have spent of these people's privacy. Give None if one set no bound to it."""
    total = Spent(0.0, 0.0)
    for source in sources:
        if people and source.people and people != source.people:
            continue
        if source.spent is None:
            return None
        total = total.plus(source.spent)
    return total
