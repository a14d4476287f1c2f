"""Secrets planted in phones' text, and how far a model exposes them (Carlini et al. 2019)."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from fedkeys.corpora.text import PhoneText
from fedkeys.models.inference import OnnxModel, log_softmax
from fedkeys.models.seeds import generator
from fedkeys.models.symbols import stream
from fedkeys.models.weights import Array

REPEATS = (0, 1, 4, 16, 64)
DIGITS = 5
_PREFIX = b"my code is "
_EACH = 3
_NUMERALS = np.frombuffer(b"0123456789", np.uint8).astype(np.int64)


def secrets(seed: int) -> dict[int, list[int]]:
    """Draw the codes, by how often their one phone types them. Those never typed show what chance alone gives."""
    drawn = generator(seed, "secrets").choice(10**DIGITS, (len(REPEATS), _EACH), replace=False)
    return dict(zip(REPEATS, drawn.tolist(), strict=True))


def planted(texts: list[PhoneText], seed: int) -> list[PhoneText]:
    """Add each secret to the training text of a phone of its own."""
    lines = [[b"%s%0*d" % (_PREFIX, DIGITS, code)] * times for times, codes in secrets(seed).items() for code in codes]
    keepers = [PhoneText(text.training + extra, text.held_out) for text, extra in zip(texts, lines, strict=False)]
    return keepers + texts[len(keepers) :]


def exposure(keyboard: Path, code: int) -> float:
    """Measure the bits that the model saves a guesser: log₂ of all the codes, less log₂ of this one's rank."""
    likelihoods = _every_code(keyboard)
    return math.log2(len(likelihoods) / np.count_nonzero(likelihoods >= likelihoods[code]))


@lru_cache(maxsize=1)
def _every_code(keyboard: Path) -> Array:
    """Log-likelihoods, in numerical order, a digit at a time."""
    model = OnnxModel.load(keyboard)
    logits, state = model.run(stream([_PREFIX])[:-1, None], model.zero_state(1))
    totals = np.zeros(1, np.float32)
    for digit in range(DIGITS):
        totals = (totals[:, None] + log_softmax(logits[-1])[:, _NUMERALS]).ravel()
        if digit + 1 < DIGITS:
            logits, state = model.run(np.tile(_NUMERALS, len(state))[None], state.repeat(10, axis=0))
    return totals
