"""Whole words from a next-byte model, by beam search."""

import heapq
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedkeys.models.inference import OnnxModel, softmax
from fedkeys.models.reader import Position, Reader
from fedkeys.models.slips import LIKELIEST_SLIP, meant_instead
from fedkeys.models.symbols import BOUNDARY, SYMBOLS
from fedkeys.models.words import LONGEST_WORD, WORD

_BEAM = 14
_WORDS = 8
_LEAST_SHARE = 1e-3
# A string that the model hardly expects to stop at is the start of a word, not a word.
_LEAST_ENDING = 0.03
_MINOR_SHARE, _RARE, _LEAST_PROBABILITY = 0.015, 1e-5, 1e-10
_LONGEST_COMPLETION = 24
UNLIKELY = 0.05 * LIKELIEST_SLIP
_SHOUTING = 0.005

_CONTINUES = np.array(
    [0x80 <= s < BOUNDARY or chr(s) == "'" or (s < 0x80 and chr(s).isalpha()) for s in range(SYMBOLS)]
)
_ENDS = np.array([s == BOUNDARY or (s < 0x80 and not _CONTINUES[s]) for s in range(SYMBOLS)], np.float32)


class Completions(NamedTuple):
    words: dict[str, float]
    """The probability of each word given the context, whatever has been typed of it."""
    mass: float
    """That of all the words that fit what has been typed, found or not."""


class WordSearch:
    def __init__(self, model: OnnxModel) -> None:
        self.reader = Reader(model)
        self.completions = lru_cache(maxsize=512)(self._completions)

    def next_chars(self, text: str, count: int) -> list[tuple[str, float]]:
        return self.reader.next_chars(text.replace("’", "'").encode(), count)

    def _completions(self, context: str, typed: str) -> Completions:
        """The network has met few curly apostrophes and little shouting, so it is asked in plainer text."""
        context, plain = context.replace("’", "'"), typed.replace("’", "'")
        words, mass = self._as_typed(context, plain)
        if len(plain) > 1 and plain.isupper():
            quiet = self._as_typed(context, plain.lower(), correct=False)
            for word, probability in quiet.words.items():
                words[word.upper()] = words.get(word.upper(), 0) + _SHOUTING * probability
            mass += _SHOUTING * quiet.mass
        if plain != typed:
            words = {word.replace("'", "’"): probability for word, probability in words.items()}
        return Completions(words, mass)

    def _as_typed(self, context: str, typed: str, *, correct: bool = True) -> Completions:
        if len(typed) > LONGEST_WORD:
            return Completions({}, 0.0)
        before = context.encode()
        start, position = self.reader.after(before), self.reader.after(before + typed.encode())
        mass = math.exp(position.log_probability - start.log_probability)
        if not typed:
            mass = float(position.next_symbol[_CONTINUES].sum())
        roots = {typed.encode(): (mass if typed else 1.0, position)}
        if correct and mass < UNLIKELY and (variants := meant_instead(self.reader, before, typed)):
            for variant in heapq.nlargest(2, variants, key=variants.__getitem__):
                if variants[variant] > roots[typed.encode()][0]:
                    roots[variant.encode()] = (variants[variant], self._detour(before, typed, variant))
                    mass += variants[variant]
        return Completions(self._search(roots, mass), mass) if mass > 1e-30 else Completions({}, 0.0)

    def _detour(self, before: bytes, typed: str, variant: str) -> Position:
        """The position after `variant`, leaving the reader on what was really typed."""
        pairs = enumerate(zip(typed, variant, strict=False))
        shared = next((index for index, (a, b) in pairs if a != b), min(len(typed), len(variant)))
        position = self.reader.after(before + typed[:shared].encode())
        for symbol in variant[shared:].encode():
            position = self.reader.step(position, symbol)
        return position

    def _search(self, roots: dict[bytes, tuple[float, Position]], mass: float) -> dict[str, float]:
        beams = list(roots)
        shares = np.array([probability / mass for probability, _ in roots.values()], np.float32)
        states = np.concatenate([position.state for _, position in roots.values()])
        next_symbol = np.stack([position.next_symbol for _, position in roots.values()])
        found: dict[str, float] = {}
        floor = _LEAST_SHARE
        for _ in range(_LONGEST_COMPLETION):
            for beam, share, ending in zip(beams, shares.tolist(), (next_symbol @ _ENDS).tolist(), strict=True):
                if ending >= _LEAST_ENDING and share * ending > floor:
                    word = beam.decode(errors="replace")
                    if WORD.fullmatch(word):
                        found[word] = found.get(word, 0) + share * ending
            if len(found) >= _WORDS:
                floor = sorted(found.values())[-_WORDS]  # a word is never likelier than its beginning
            extended = (next_symbol * _CONTINUES * shares[:, None]).ravel()
            kept = np.flatnonzero(extended > floor)
            if not len(kept):
                break
            if len(kept) > _BEAM:
                kept = kept[np.argsort(extended[kept])[-_BEAM:]]
            parents, symbols = np.divmod(kept, SYMBOLS)
            beams = [beams[parent] + bytes([s]) for parent, s in zip(parents.tolist(), symbols.tolist(), strict=True)]
            logits, states = self.reader.model.run(symbols[None], states[parents])
            shares, next_symbol = extended[kept], softmax(logits[0])
        return {word: share * mass for word, share in found.items() if _is_plausible(share, share * mass)}


def _is_plausible(share: float, probability: float) -> bool:
    """No vocabulary is ever gathered, but the model's own inventions are both rare and minor among their rivals."""
    return probability > _LEAST_PROBABILITY and (share > _MINOR_SHARE or probability > _RARE)
