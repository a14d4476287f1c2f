"""Prune the word trigram, which is too large for a page, to the pairs and triples that matter most.

What is kept of a context is each word's *share*: a word's probability is its share, plus the rest of 1 times its
probability after a shorter context. So whatever is pruned falls to the shorter one.
"""

import math

import numpy as np
from numpy.typing import NDArray

from fedkeys.keyboard.dictionary import Tables, Trigrams

Reals = NDArray[np.float64]
Indices = NDArray[np.intp]

# A pair or triple stays if it accounts for this share of all text.
_LEAST_WORTH = 2e-7
_RAREST_CONTEXT = 4e-6
# The trigram can't be listed, only asked. A context is asked about so many words, times the root of its frequency.
_ASKED = 40_000
_START, _START_FREQUENCY = "<s>", 0.1


def likeliest(tables: Tables, trigrams: Trigrams | None) -> tuple[Reals, dict[str, list[int]]]:
    """Give each word's probability without a context, and by context, the steps between its words and their shares."""
    words, frequencies = tables.words.split("\n"), np.frombuffer(tables.frequencies, np.float64)
    if trigrams is None:
        return frequencies, {}
    starts, paired = np.frombuffer(tables.pair_starts, np.int32), np.frombuffer(tables.pair_words, np.int32)
    pairs_of = np.split(paired, starts[1:-1])

    def after(history: list[str], indices: Indices) -> Reals:
        logarithms = [trigrams.prob([words[index], *history]) for index in indices.tolist()]
        return np.power(1.0001, logarithms)

    rows: dict[str, list[int]] = {}

    def keep(history: list[str], frequency: float, asked: Indices, shorter: Reals) -> Reals:
        here = after(history, asked)
        # The words that the context doesn't list all keep the same, least part of their probability.
        shares = here - shorter * min(np.min(here / shorter), 1)
        kept = shares * frequency > _LEAST_WORTH
        if kept.any():
            rows[" ".join(reversed(history))] = _row(asked[kept], shares[kept])
        return here

    usual = after([], np.arange(len(words)))
    commonest = np.argsort(-usual)
    contexts = [(words[index], usual[index], pairs_of[index]) for index in np.flatnonzero(usual > _RAREST_CONTEXT)]
    ranked: dict[str, tuple[Indices, Reals]] = {}
    common_pairs = []
    for last, frequency, counted in [(_START, _START_FREQUENCY, paired[:0]), *contexts]:
        asked = np.union1d(commonest[: _asked(frequency)], counted[usual[counted] > 0])
        here = keep([last], frequency, asked, usual[asked])
        order = np.argsort(-here)
        ranked[last] = asked[order], here[order]
        often = frequency * here > _RAREST_CONTEXT
        common_pairs += [
            (last, words[index], frequency * p) for index, p in zip(asked[often], here[often], strict=True)
        ]
    for first, last, frequency in common_pairs:
        if last in ranked:
            (asked, shorter), most = ranked[last], _asked(frequency) // 2
            keep([last, first], frequency, asked[:most], shorter[:most])
    return np.where(usual > 0, usual, frequencies), rows


def _asked(frequency: float) -> int:
    return round(_ASKED * math.sqrt(frequency))


def _row(indices: NDArray[np.integer], shares: NDArray[np.floating]) -> list[int]:
    order = np.argsort(indices)
    return [*np.diff(indices[order], prepend=0).tolist(), *decibels(shares[order])]


def decibels(probabilities: NDArray[np.floating]) -> list[int]:
    """Round probabilities to small whole numbers, which compress well."""
    rounded: list[int] = np.rint(-10 * np.log10(probabilities)).astype(int).tolist()
    return rounded
