"""Share a corpus out among phones, with each person's newest messages held out."""

import zlib
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

import msgspec
import numpy as np

from fedkeys.corpora.corpus import Corpus
from fedkeys.errors import InputError
from fedkeys.models.seeds import generator
from fedkeys.models.symbols import to_bytes

_STRETCHES = 4


def dealt_evenly(messages: list[bytes], hands: int, seed: int, purpose: str) -> list[list[bytes]]:
    shuffled = [messages[index] for index in generator(seed, purpose).permutation(len(messages))]
    return [shuffled[hand::hands] for hand in range(hands)]


def dealt_by_word(messages: list[bytes], hands: int, seed: int, purpose: str) -> list[list[bytes]]:
    """Deal each hand a few stretches of the sorted words, as each client gets two digits in McMahan et al.

    Whole messages are too alike for any sorting of them to skew much. So words lose their order, and are joined
    into new messages of the usual length.
    """
    rng, words = generator(seed, purpose), sorted(word for message in messages for word in message.split())
    length = max(1, round(len(words) / max(len(messages), 1)))
    stretches = np.array_split(np.arange(len(words)), hands * _STRETCHES)
    dealt = []
    for own in rng.permutation(len(stretches)).reshape(hands, _STRETCHES):
        hand = [words[index] for index in rng.permutation(np.concatenate([stretches[each] for each in own]))]
        dealt.append([b" ".join(hand[start : start + length]) for start in range(0, len(hand), length)])
    return dealt


SPLITS = {"iid": dealt_evenly, "skewed": dealt_by_word}


HELD_OUT_SHARE = 0.2


class PhoneText(msgspec.Struct, frozen=True):
    training: list[bytes]
    held_out: list[bytes]

    @property
    def training_chars(self) -> int:
        return sum(map(len, self.training)) + len(self.training)

    @classmethod
    def split(cls, messages: list[bytes]) -> "PhoneText":
        cut = len(messages) - max(1, int(len(messages) * HELD_OUT_SHARE))
        return cls(messages[:cut], messages[cut:])


@dataclass(frozen=True)
class Population:
    owners: list[PhoneText]
    """People with enough text for a phone."""
    strangers: list[list[bytes]]
    """The messages of everyone else: people whom no model ever meets."""
    names: list[str] = field(default_factory=list)
    """The owners' names, until they are sampled."""

    @classmethod
    def of(cls, corpus: Corpus, tuning: bool = False) -> "Population":
        """Sort a corpus's people. For `tuning` the training text is split again, and the held-out text is left out."""
        owners, strangers = {}, []
        for name, messages in sorted(corpus.people.items()):
            kept = [to_bytes(message) for message in _capped(messages, corpus.max_chars)]
            if len(kept) >= 2 and sum(map(len, messages)) >= corpus.min_chars:
                owners[name] = PhoneText.split(kept)
            elif kept:
                strangers.append(kept)
        everyone = cls(list(owners.values()), strangers, list(owners))
        return everyone.for_tuning() if tuning else everyone

    def sampled(self, devices: int | None, seed: int) -> "Population":
        """Draw the owners, in the order of their phones. Those who get none are strangers too."""
        owners = [self.owners[index] for index in generator(seed, "owners").permutation(len(self.owners))]
        left_out = owners[len(owners[:devices]) :]
        return Population(owners[:devices], self.strangers + [owner.held_out for owner in left_out])

    def for_tuning(self) -> "Population":
        """Split the training text again, so that settings are chosen without the held-out text."""
        enough = [at for at, owner in enumerate(self.owners) if len(owner.training) >= 2]
        names = [self.names[at] for at in enough] if self.names else []
        return Population([PhoneText.split(self.owners[at].training) for at in enough], [], names)


def text_crc32(texts: list[PhoneText]) -> int:
    return zlib.crc32(msgspec.msgpack.encode(texts))


def _capped(messages: list[str], max_chars: int | None) -> list[str]:
    if max_chars is None:
        return messages
    fitting = takewhile(lambda total: total <= max_chars, accumulate(map(len, messages)))
    return messages[: sum(1 for _ in fitting)]


def phone_texts(population: Population, devices: int | None, split: str, seed: int) -> list[PhoneText]:
    """Give each phone a text, as far as there are people. Fewer phones take a seeded sample of them."""
    texts = population.sampled(devices, seed).owners
    if not texts:
        raise InputError("Nobody in this corpus has enough text for a phone, which takes two messages at least.")
    if split not in SPLITS:
        return texts
    training = SPLITS[split]([each for text in texts for each in text.training], len(texts), seed, "deal training")
    held_out = dealt_evenly([each for text in texts for each in text.held_out], len(texts), seed, "deal held out")
    return list(map(PhoneText, training, held_out))
