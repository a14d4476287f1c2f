"""Find the words that many people type and the dictionary lacks, by votes for ever longer prefixes.

Zhu et al., "Federated Heavy Hitters Discovery with Differential Privacy", AISTATS 2020. Their privacy comes from
sampling phones. Ours comes from the noise on each round's sum, so that every phone that is there may vote.
"""

import math
from collections import Counter
from functools import cache, lru_cache
from itertools import product

import msgspec
import numpy as np
from msgspec.structs import replace

from fedkeys.errors import InputError, named
from fedkeys.keyboard.dictionary import Dictionary
from fedkeys.keyboard.word_lists import load_dictionary
from fedkeys.models.weights import Weights
from fedkeys.models.words import WORD, folded
from fedkeys.tasks.interface import Task

_LEVELS, _VOTES_A_PHONE = 13, 8
# In deviations of the noise. Of the prefixes that nobody typed, one in 1,500 grows.
_TO_GROW, _TO_CONFIRM = 3.2, 2.0
# More than two phones can give, however little noise there is.
_FEWEST_VOTES = 2.5
_END, _PUNCTUATION = " ", "\"'“”‘’()[].,!?:;…*¿¡«»"
_WORDS_FOR_LETTERS = 5_000


class Ballot(msgspec.Struct, frozen=True):
    """What phones vote on. It travels as the bytes of its JSON, a number for each."""

    language: str
    letters: str
    level: int = 1
    prefixes: list[str] = msgspec.field(default_factory=lambda: [""])
    """Those that may grow by a letter. Once there are none, the remaining rounds count the `words` afresh."""
    words: dict[str, float] = {}
    """The prefixes that have ended, each with the mean of its fresh counts."""
    counts: int = 0
    noise: float = 0.0
    """The deviation of the noise in such a mean."""

    @classmethod
    def of(cls, arrays: Weights) -> "Ballot":
        return msgspec.json.decode(arrays["ballot"].astype(np.uint8).tobytes(), type=cls)

    @property
    def arrays(self) -> Weights:
        return {"ballot": np.frombuffer(msgspec.json.encode(self), np.uint8).astype(np.float32)}

    @property
    def choices(self) -> list[str]:
        """List what can be voted for. A report needs one number, even where nothing is left."""
        longer = [prefix + letter for prefix, letter in product(self.prefixes, self.letters)]
        return longer or [word + _END for word in self.words] or [_END]

    def found(self) -> dict[str, float]:
        """Give the words that the fresh counts confirm, with their votes, the most first."""
        least = _FEWEST_VOTES + _TO_CONFIRM * self.noise
        return {word: round(votes, 1) for word, votes in Counter(self.words).most_common() if votes > least}


@cache
def first_ballot(language: str) -> Weights:
    """Begin with the letters of a language's commonest words, which owe nothing to the phones' text."""
    letters = set("".join(dictionary_for(language).commonest("", _WORDS_FOR_LETTERS)))
    return Ballot(language, "".join(sorted(letters | {"'", _END}))).arrays


@lru_cache(maxsize=1_024)  # a simulation's worker meets each phone again at every level
def unlisted_words(language: str, *messages: str) -> list[str]:
    """List the words that the dictionary lacks, the commonest first. Pieces of addresses and numbers are no words."""
    typed = Counter(chunk.strip(_PUNCTUATION) for chunk in folded(" ".join(messages), language).split())
    dictionary = dictionary_for(language)
    return [word for word, _ in typed.most_common() if WORD.fullmatch(word) and dictionary.lacks(word)]


def vote(arrays: Weights, messages: list[str]) -> Weights:
    """Vote once for each of a few choices, however often it was typed. The task's bound then shares one vote out."""
    ballot = Ballot.of(arrays)
    places = {choice: place for place, choice in enumerate(ballot.choices)}
    length = ballot.level if ballot.prefixes else None
    typed = dict.fromkeys((word + _END)[:length] for word in unlisted_words(ballot.language, *messages))
    votes = np.zeros(len(places), np.float32)
    votes[[places[choice] for choice in typed if choice in places][:_VOTES_A_PHONE]] = 1
    return {"votes": votes}


def tally(arrays: Weights, total: Weights, noise: float) -> Weights:
    """Keep the prefixes that stand out from the noise, or add to the words' counts."""
    ballot = Ballot.of(arrays)
    votes = dict(zip(ballot.choices, total["votes"].tolist(), strict=True))
    if not ballot.prefixes:
        counts = ballot.counts + 1
        words = {word: mean + (votes[word + _END] - mean) / counts for word, mean in ballot.words.items()}
        return replace(ballot, words=words, counts=counts, noise=noise / math.sqrt(counts)).arrays
    kept = [choice for choice, count in votes.items() if count > max(_TO_GROW * noise, _FEWEST_VOTES)]
    ended = {choice.strip(_END): votes[choice] for choice in kept if choice.endswith(_END)}
    may_grow = ballot.level + 1 < _LEVELS  # the last round must be left for a fresh count
    prefixes = [choice for choice in kept if may_grow and not choice.endswith(_END)]
    return replace(ballot, level=ballot.level + 1, prefixes=prefixes, words=ballot.words | ended, noise=noise).arrays


def dictionary_for(language: str) -> Dictionary:
    if not (dictionary := load_dictionary(language)):
        raise InputError(f"New words are those that a dictionary lacks. Give the text's {named('language')}.")
    return dictionary


TASK = Task(
    start={},  # a run puts `first_ballot` here
    on_phone=vote,
    apply=tally,
    bound=1,
    report_shapes=lambda arrays: {"votes": (len(Ballot.of(arrays).choices),)},
    defaults={"rounds": _LEVELS, "secure": True, "dp_epsilon": 8},
)
