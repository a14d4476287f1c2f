"""The network's state along a text, kept between keys so that a key's cost doesn't grow with the text."""

import math
from typing import NamedTuple

import numpy as np

from fedkeys.models.inference import OnnxModel, softmax
from fedkeys.models.symbols import BOUNDARY
from fedkeys.models.weights import Array


class Position(NamedTuple):
    state: Array
    next_symbol: Array
    """Probabilities."""
    log_probability: float
    """Of the whole text up to here."""


class Reader:
    """Runs the network along a text, a byte at a time, since int8 scales depend on what is fed together."""

    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        start = self.step(Position(model.zero_state(1), np.ones(BOUNDARY + 1, np.float32), 0.0), BOUNDARY)
        self._text, self._positions = b"", [start]

    def step(self, position: Position, symbol: int) -> Position:
        logits, state = self.model.run(np.array([[symbol]]), position.state)
        surprise = math.log(max(position.next_symbol[symbol], 1e-30))
        return Position(state, softmax(logits[0, 0]), position.log_probability + surprise)

    def after(self, text: bytes) -> Position:
        """Give the position at the end of a text, reading only what differs from the last one."""
        shared = shared_length(text, self._text)
        if shared < len(text):
            del self._positions[shared + 1 :]
            for symbol in text[shared:]:
                self._positions.append(self.step(self._positions[-1], symbol))
            self._text = text
        return self._positions[len(text)]

    def next_chars(self, text: bytes, count: int) -> list[tuple[str, float]]:
        """Whole characters, likeliest first. A line break stands for the end of the message."""
        found: dict[str, float] = {}
        open_ends = [(1.0, b"", self.after(text))]
        while open_ends:
            reached, begun, position = open_ends.pop()
            for symbol in np.argsort(-position.next_symbol)[: 2 * count].tolist():
                probability = reached * float(position.next_symbol[symbol])
                if len(found) >= count and probability <= sorted(found.values())[-count]:
                    break
                if symbol >= BOUNDARY:
                    if symbol == BOUNDARY and not begun:
                        found["\n"] = probability
                    continue
                try:
                    character = (begun + bytes([symbol])).decode()
                    if character.isprintable():
                        found[character] = probability
                except UnicodeDecodeError as error:
                    if error.reason == "unexpected end of data" and probability > 1e-3:
                        open_ends.append((probability, error.object, self.step(position, symbol)))
        return sorted(found.items(), key=lambda pair: -pair[1])[:count]


def shared_length(first: bytes, second: bytes) -> int:
    """Count the bytes that two texts both begin with."""
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return int(np.argmax(np.frombuffer(first, np.uint8, length) != np.frombuffer(second, np.uint8, length)))
