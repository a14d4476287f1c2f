"""Accuracy and bits per character: each message from a zero state, its bytes and closing boundary scored."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from fedkeys.models.inference import OnnxModel, log_softmax
from fedkeys.models.symbols import PADDING, padded, stream

_BATCH = 32
_STEPS = 64


class Score(msgspec.Struct, frozen=True):
    """Sums rather than means, so that scores add up with the right weights."""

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
    longest_first = sorted(messages, key=len, reverse=True)
    batches = (longest_first[start : start + _BATCH] for start in range(0, len(messages), _BATCH))
    return sum((_score_batch(model, batch) for batch in batches), Score())


def _score_batch(model: OnnxModel, longest_first: Sequence[bytes]) -> Score:
    tokens = padded([stream([message]) for message in longest_first])
    state, score, start = model.zero_state(len(longest_first)), Score(), 0
    while start < len(tokens) - 1:
        # Messages leave the batch as they end, so one long message doesn't make all the others long.
        unfinished = int((tokens[start + 1] != PADDING).sum())
        median_end = len(longest_first[unfinished // 2]) + 1
        piece = tokens[start : start + min(max(median_end - start, 8), _STEPS) + 1, :unfinished]
        logits, state = model.run(np.ascontiguousarray(piece[:-1]), state[:unfinished])
        scored = piece[1:] != PADDING
        targets, log_probs = piece[1:][scored], log_softmax(logits[scored])
        nats = -float(log_probs[np.arange(len(targets)), targets].sum(dtype=np.float64))
        score += Score(len(targets), int((log_probs.argmax(axis=1) == targets).sum()), nats / math.log(2))
        start += len(piece) - 1
    return score
