"""Cut a phone's training text into examples, and those into the batches of one assignment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedkeys.broker.protocol.messages import Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.models.seeds import generator
from fedkeys.models.symbols import Tokens, stream


@dataclass(frozen=True)
class Batches:
    steps: list[list[Tokens]]
    """The examples of each step. An example is one token longer than its targets."""
    weight: int
    """The length of the text trained on, counted once however many epochs there are."""
    chars: int
    """Targets in all the steps together."""
    text: int
    """The length of all the examples, which is more than `weight` if time ran out."""


def batches_for(phone: str, invite: Invite, messages: Sequence[bytes], chars_per_second: float) -> Batches:
    """Plan the batches of one invitation, the same each time. Timed work gets as many as fit at this speed."""
    rng = generator(invite.seed, "batches", phone, invite.assignment)
    return plan_batches(messages, invite.work, rng, invite.work.seconds and invite.work.seconds * chars_per_second)


def held_out_for(phone: str, invite: Invite, messages: Sequence[bytes]) -> Sequence[bytes]:
    """Draw the held-out messages that the phone scores the model on."""
    if invite.work.max_scored is None:
        return messages
    order = generator(invite.seed, "scoring", phone, invite.assignment).permutation(len(messages))
    totals = np.cumsum([len(messages[index]) + 1 for index in order])
    return [messages[index] for index in order[: 1 + np.searchsorted(totals, invite.work.max_scored)]]


def plan_batches(
    messages: Sequence[bytes], work: LocalWork, rng: np.random.Generator, budget: float | None = None
) -> Batches:
    """Cut messages into batches. With a budget of characters, passes go on until an example uses it up."""
    if not work.packed:
        streams = [stream([message]) for message in messages]
    elif work.max_examples:
        streams = [_shuffled_stream(messages, work.max_examples * work.window, rng)]
    else:
        streams = [stream(messages)]
    examples = [
        tokens[start : start + work.window + 1]
        for tokens in streams
        for start in range(0, len(tokens) - 1, work.window)
    ]
    if work.max_examples and len(examples) > work.max_examples:
        examples = [examples[index] for index in rng.permutation(len(examples))[: work.max_examples]]
    text = sum(len(example) - 1 for example in examples)
    size, left = work.batch_size or max(len(examples), 1), budget or text * work.epochs
    steps: list[list[Tokens]] = []
    chars = 0
    while examples and chars < left:
        shuffled = [examples[index] for index in rng.permutation(len(examples)).tolist()]
        ends = np.cumsum([len(example) - 1 for example in shuffled])
        fitting = min(len(shuffled), int(np.searchsorted(ends, left - chars)) + 1)
        steps += [shuffled[start : min(start + size, fitting)] for start in range(0, fitting, size)]
        chars += int(ends[fitting - 1])
    return Batches(steps, min(text, chars), chars, text)


def _shuffled_stream(messages: Sequence[bytes], length: int, rng: np.random.Generator) -> Tokens:
    """Shuffled messages give new windows every time, which a phone that is often invited needs."""
    enough, total = [], 0
    for index in rng.permutation(len(messages)).tolist():
        enough.append(messages[index])
        if (total := total + len(messages[index]) + 1) >= length:
            break
    return stream(enough)[: length + 1]
