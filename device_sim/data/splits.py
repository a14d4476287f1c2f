"""Ways to deal the same text out to phones, other than a person to a phone."""

import numpy as np

from fedkeys.models.seeds import generator

_STRETCHES = 4


def dealt_evenly(messages: list[bytes], hands: int, seed: int, purpose: str) -> list[list[bytes]]:
    shuffled = [messages[index] for index in generator(seed, purpose).permutation(len(messages))]
    return [shuffled[hand::hands] for hand in range(hands)]


def dealt_by_word(messages: list[bytes], hands: int, seed: int, purpose: str) -> list[list[bytes]]:
    """Each hand gets a few stretches of the sorted words, as each client gets two digits in McMahan et al.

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
