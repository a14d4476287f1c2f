"""The small fleets that experiments run on."""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

from fedkeys.config.parts import Parts
from fedkeys.corpora.corpora import BUILT_IN, load_corpus
from fedkeys.corpora.text import PhoneText, Population, phone_texts
from fedkeys.errors import InputError

TRAINING_CHARS = 2_000


class Trial(NamedTuple):
    """What an arm's phones may depend on."""

    seed: int = 0
    tuning: bool = False
    """A search for rates sees only a slice of the training text."""
    corpus: str = "chat"
    split: str = "person"
    """These two hold wherever an arm names none of its own."""
    length: float = 1
    """What the usual number of rounds is multiplied by."""
    rounds: int = 1


@cache
def _owners(corpus: str, tuning: bool, chars: int) -> Population:
    """Everyone cut to the same length, so that no phone outweighs another."""
    population = Population.of(load_corpus(corpus))
    owners = (population.for_tuning() if tuning else population).owners
    rich = (owner for owner in owners if owner.training_chars >= chars)
    cut = [PhoneText(first_chars(each.training, chars), first_chars(each.held_out, chars // 4)) for each in rich]
    return Population(cut, [])


def first_chars(messages: list[bytes], chars: int) -> list[bytes]:
    """Keep exactly this many targets. One more would make a last batch of one character, and a wild step."""
    starts = accumulate((len(message) + 1 for message in messages), initial=0)
    return [message[: chars - start - 1] for message, start in zip(messages, starts, strict=False) if start < chars]


def people(
    count: int, trial: Trial, corpus: str | None = None, split: str | None = None, chars: int = TRAINING_CHARS
) -> list[PhoneText]:
    """Give so many phones the text of as many people, from the trial's corpus and split unless others are named."""
    owners = _owners(corpus or trial.corpus, trial.tuning, chars)
    if len(owners.owners) < count and (corpus or trial.corpus) not in BUILT_IN:
        raise InputError(
            f"This experiment needs {count} people with {chars:,} characters to train on, "
            f"and the corpus has {len(owners.owners)}."
        )
    return phone_texts(owners, count, split or trial.split, trial.seed)


def fifty_people(trial: Trial, split: str | None = None) -> Parts:
    return Parts(people(50, trial, split=split))


def two_kinds(count: int, trial: Trial, chars: int = TRAINING_CHARS) -> list[PhoneText]:
    """Give the first half of the phones chat, and the second half Shakespeare."""
    return [text for corpus in ("chat", "shakespeare") for text in people(count // 2, trial, corpus, chars=chars)]


def pooled(texts: list[PhoneText], judged_on: list[PhoneText]) -> list[PhoneText]:
    """Put all these texts on one phone."""
    training = [message for text in texts for message in text.training]
    return [PhoneText(training, [message for text in judged_on for message in text.held_out])]
