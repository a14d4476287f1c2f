"""Text as symbols: UTF-8 bytes, so no vocabulary is ever gathered from people's text."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BOUNDARY = 256
PADDING = 257
SYMBOLS = 258

Tokens = NDArray[np.int64]


def normalise(text: str) -> str:
    """Convert to NFC, with any lone surrogate replaced so that the text can be encoded."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())


def to_bytes(text: str) -> bytes:
    return normalise(text).encode()


def stream(messages: Sequence[bytes]) -> Tokens:
    """Join the messages, with a boundary before, between and after them."""
    tokens = np.frombuffer(b"\0".join([b"", *messages, b""]), np.uint8).astype(np.int64)
    tokens[np.cumsum([0, *(len(message) + 1 for message in messages)])] = BOUNDARY
    return tokens


def padded(rows: Sequence[Tokens]) -> Tokens:
    """Stack rows of any length as one [time, batch] array."""
    batch = np.full((max(map(len, rows)), len(rows)), PADDING, np.int64)
    for column, row in enumerate(rows):
        batch[: len(row), column] = row
    return batch
