"""Many phones' scores of one model, in torch. They count what `models/scores.py` counts through ONNX."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from fedkeys.models.network import Network
from fedkeys.models.scores import Score
from fedkeys.models.symbols import PADDING, Tokens, padded, stream
from fedkeys.models.weights import Array

_MESSAGES_AT_ONCE = 1024
_SYMBOLS_AT_ONCE = 16_384


class CohortScores:
    """Cuts some phones' messages into pieces beforehand, so that scoring them never waits for the device."""

    def __init__(self, texts: Sequence[Sequence[bytes]]) -> None:
        owned = [(owner, stream([message])) for owner, text in enumerate(texts) for message in text]
        owned.sort(key=lambda pair: -len(pair[1]))
        self.pieces: list[Tokens] = []
        """Each is [time, messages]. Messages leave as they end, so a long one doesn't make the others long."""
        self._begins: list[bool] = []
        self._owners: list[int] = []
        self._texts = len(texts)
        for first in range(0, len(owned), _MESSAGES_AT_ONCE):
            unfinished, start = owned[first : first + _MESSAGES_AT_ONCE], 0
            while unfinished := [pair for pair in unfinished if len(pair[1]) > start + 1]:
                median_end = len(unfinished[len(unfinished) // 2][1]) - 1
                steps = min(max(median_end - start, 8), _SYMBOLS_AT_ONCE // len(unfinished))
                self.pieces.append(padded([tokens[start : start + steps + 1] for _, tokens in unfinished]))
                self._begins.append(start == 0)
                self._owners += [owner for owner, _ in unfinished]
                start += steps

    def count(self, network: Network, pieces: Iterable[Tensor]) -> Tensor:
        """Count symbols, right guesses and nats for each message of each piece, on the network's device."""
        counts = [network.output.bias.new_empty(0, 3)]
        for piece, begins in zip(pieces, self._begins, strict=True):
            if begins:
                state = network.output.bias.new_zeros(piece.shape[1], network.state_size)
            logits, state = network(piece[:-1], state[: piece.shape[1]])
            targets = piece[1:, :, None]
            nats = -logits.log_softmax(dim=2).gather(2, targets)
            each = torch.cat([torch.ones_like(nats), logits.argmax(dim=2, keepdim=True) == targets, nats], dim=2)
            counts.append(torch.where(targets != PADDING, each, 0).sum(dim=0))
        return torch.cat(counts)

    def scores(self, counts: Array) -> list[Score]:
        """Add the counts up by phone."""
        sums = np.zeros((self._texts, 3))
        np.add.at(sums, self._owners, counts)
        return [Score(int(symbols), int(correct), nats / math.log(2)) for symbols, correct, nats in sums.tolist()]
