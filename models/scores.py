"""Accuracy and bits per character: each message from a zero state, its bytes and closing boundary scored."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedkeys.models.inference import OnnxModel
from fedkeys.models.symbols import PADDING, padded, stream

_BATCH = 64
_SYMBOLS_AT_ONCE = 512


class Score(msgspec.Struct, frozen=True):
    """Counts symbols, right guesses and bits. They are sums, so that scores add up with the right weights."""

    symbols: int = 0
    correct: int = 0
    bits: float = 0.0

    def __add__(self, other: "Score") -> "Score":
        return Score(self.symbols + other.symbols, self.correct + other.correct, self.bits + other.bits)

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.symbols if self.symbols else None

    @property
    def bits_per_char(self) -> float | None:
        return self.bits / self.symbols if self.symbols else None


def score_messages(model: OnnxModel, messages: Sequence[bytes]) -> Score:
    return score_texts(model, [messages])[0]


def score_texts(model: OnnxModel, texts: Sequence[Sequence[bytes]]) -> list[Score]:
    """Score each text. Their messages share batches, by length, since one person seldom fills a batch."""
    owned = [(owner, message) for owner, text in enumerate(texts) for message in text]
    owned.sort(key=lambda pair: -len(pair[1]))
    sums = np.zeros((len(texts), 3))
    for start in range(0, len(owned), _BATCH):
        owners, messages = zip(*owned[start : start + _BATCH], strict=True)
        np.add.at(sums, list(owners), _score_batch(model, messages))
    return [Score(int(symbols), int(correct), nats / math.log(2)) for symbols, correct, nats in sums.tolist()]


def _score_batch(model: OnnxModel, longest_first: Sequence[bytes]) -> NDArray[np.float64]:
    """Symbols, correct guesses and nats, for each message."""
    tokens = padded([stream([message]) for message in longest_first])
    state, sums, start = model.zero_state(len(longest_first)), np.zeros((len(longest_first), 3)), 0
    while start < len(tokens) - 1:
        # Messages leave the batch as they end, so one long message doesn't make all the others long.
        unfinished = int((tokens[start + 1] != PADDING).sum())
        median_end = len(longest_first[unfinished // 2]) + 1
        piece = tokens[start : start + min(max(median_end - start, 8), _SYMBOLS_AT_ONCE // unfinished) + 1, :unfinished]
        logits, state = model.run(np.ascontiguousarray(piece[:-1]), state[:unfinished])
        targets, guesses = piece[1:, :, None], logits.argmax(axis=2, keepdims=True)
        logits -= np.take_along_axis(logits, guesses, 2)
        nats = -np.take_along_axis(logits, targets, 2)
        nats += np.log(np.exp(logits, out=logits).sum(axis=2, keepdims=True))
        counts = np.concatenate([np.ones_like(nats), guesses == targets, nats], axis=2)
        sums[:unfinished] += counts.sum(axis=0, dtype=np.float64, where=targets != PADDING)
        start += len(piece) - 1
    return sums
