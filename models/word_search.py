"""Whole words from a next-byte model, by beam search."""

import heapq
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from fedkeys.models.inference import OnnxModel, softmax
from fedkeys.models.reader import Position, Reader, shared_length
from fedkeys.models.slips import LIKELIEST_SLIP, meant_instead
from fedkeys.models.symbols import BOUNDARY, PADDING, SYMBOLS, padded
from fedkeys.models.words import LONGEST_WORD, WORD, is_shouted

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


class WordModel(Protocol):
    """Anything that knows how likely words are: the network, a table of counts, or either with a dictionary."""

    def completions(self, context: str, typed: str, *, slips: bool = True) -> Completions:
        """Find the likeliest words that begin with `typed`, or with `slips`, that it may be a mistyped start of."""

    def probabilities(self, context: str, words: Sequence[str]) -> list[float]:
        """Give the probability that each word, in just that form, comes next."""


class WordSearch:
    """The network as a `WordModel`."""

    def __init__(self, model: OnnxModel) -> None:
        self.reader = Reader(model)
        self._found = lru_cache(maxsize=512)(self._find)

    def next_chars(self, text: str, count: int) -> list[tuple[str, float]]:
        """Give the likeliest next characters, with their probabilities."""
        return self.reader.next_chars(text.replace("’", "'").encode(), count)

    def completions(self, context: str, typed: str, *, slips: bool = True) -> Completions:
        # The network has met few curly apostrophes and little shouting, so it is asked in plainer text.
        before, plain = context.replace("’", "'").encode(), typed.replace("’", "'")
        words, mass = self._as_typed(before, plain, slips)
        if is_shouted(plain):
            quiet = self._as_typed(before, plain.lower(), slips=False)
            shouted = {word.upper(): _SHOUTING * probability for word, probability in quiet.words.items()}
            words = words | {word: words.get(word, 0) + probability for word, probability in shouted.items()}
            mass += _SHOUTING * quiet.mass
        if plain != typed:
            words = {word.replace("'", "’"): probability for word, probability in words.items()}
        return Completions(words, mass)

    def probabilities(self, context: str, words: Sequence[str]) -> list[float]:
        if not words:
            return []
        before, spelled = context.replace("’", "'").encode(), [word.replace("’", "'").encode() for word in words]
        common = spelled[0][: min(shared_length(spelled[0], word[:-1]) for word in spelled)]  # likely read already
        start, position = self.reader.after(before), self.reader.after(before + common)
        tokens = padded([np.frombuffer(word[len(common) :], np.uint8).astype(np.int64) for word in spelled])
        next_symbol = softmax(self.reader.model.run(tokens, position.state.repeat(len(words), axis=0))[0])
        later = np.take_along_axis(next_symbol[:-1], tokens[1:, :, None], axis=2)[..., 0]
        letters = position.next_symbol[tokens[0]] * np.where(tokens[1:] == PADDING, 1, later).prod(axis=0, dtype=float)
        ends = next_symbol[(tokens != PADDING).sum(axis=0) - 1, np.arange(len(words))] @ _ENDS
        beginning = math.exp(position.log_probability - start.log_probability)
        probabilities: list[float] = (beginning * letters * ends).tolist()
        return probabilities

    def _as_typed(self, before: bytes, typed: str, slips: bool) -> Completions:
        if len(typed) > LONGEST_WORD:
            return Completions({}, 0.0)
        start, position = self.reader.after(before), self.reader.after(before + typed.encode())
        mass = math.exp(position.log_probability - start.log_probability)
        if not typed:
            mass = float(position.next_symbol[_CONTINUES].sum())
        return self._found(before, typed, mass, slips and mass < UNLIKELY)

    def _find(self, before: bytes, typed: str, mass: float, slips: bool) -> Completions:
        roots = {typed.encode(): (mass if typed else 1.0, self.reader.after(before + typed.encode()))}
        if slips and (variants := meant_instead(self.reader, before, typed)):
            for variant in heapq.nlargest(2, variants, key=variants.__getitem__):
                if variants[variant] > roots[typed.encode()][0]:
                    roots[variant.encode()] = (variants[variant], self._detour(before, typed, variant))
                    mass += variants[variant]
        return Completions(self._search(roots, mass), mass) if mass > 1e-30 else Completions({}, 0.0)

    def _detour(self, before: bytes, typed: str, variant: str) -> Position:
        """The position after `variant`, leaving the reader on what was really typed."""
        shared = shared_length(typed.encode(), variant.encode())  # both are ASCII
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
