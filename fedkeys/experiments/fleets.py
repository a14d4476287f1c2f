"""The small fleets that experiments run on."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from fedkeys.corpora.corpora import BUILT_IN, load_corpus
from fedkeys.corpora.text import PhoneText, Population, dealt_evenly, phone_texts
from fedkeys.device_sim.fleet.availability import DAY, HOUR, Session
from fedkeys.errors import InputError
from fedkeys.experiments.study import Trial
from fedkeys.models.seeds import generator

TRAINING_CHARS = 2_000


@cache
def _owners(corpus: str, tuning: bool, chars: int) -> Population:
    """Everyone cut to the same length, so that no phone outweighs another."""
    population = Population.of(load_corpus(corpus))
    owners = (population.for_tuning() if tuning else population).owners
    rich = (owner for owner in owners if owner.training_chars >= chars)
    cut = [PhoneText(_first(each.training, chars), _first(each.held_out, chars // 4)) for each in rich]
    return Population(cut, [])


def _first(messages: list[bytes], chars: int) -> list[bytes]:
    """Exactly this many targets. One more would make a last batch of one character, and a wild step."""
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


def shuffled_words(texts: list[PhoneText], seed: int) -> list[PhoneText]:
    """Deal everyone's training words out evenly, in messages of the usual length. Held-out messages stay whole."""
    messages = [message for text in texts for message in text.training]
    words = [word for message in messages for word in message.split()]
    length, hands = max(1, round(len(words) / len(messages))), dealt_evenly(words, len(texts), seed, "deal words")
    return [
        PhoneText([b" ".join(hand[start : start + length]) for start in range(0, len(hand), length)], text.held_out)
        for hand, text in zip(hands, texts, strict=True)
    ]


def first_chars(text: PhoneText, chars: int) -> PhoneText:
    """Cut a phone's training text down to so many characters."""
    return PhoneText(_first(text.training, chars), text.held_out)


def two_kinds(count: int, trial: Trial, chars: int = TRAINING_CHARS) -> list[PhoneText]:
    """Give the first half of the phones chat, and the second half Shakespeare."""
    return [text for corpus in ("chat", "shakespeare") for text in people(count // 2, trial, corpus, chars=chars)]


def pooled(texts: list[PhoneText], judged_on: list[PhoneText]) -> list[PhoneText]:
    """Put all these texts on one phone."""
    training = [message for text in texts for message in text.training]
    return [PhoneText(training, [message for text in judged_on for message in text.held_out])]


@dataclass(frozen=True)
class Nightly:
    """Keeps phones online for a share of each day, around midnight. The two halves live twelve hours apart."""

    phones: int
    share: float

    def next_session(self, phone: int, after: float) -> Session:
        half = self.phones // 2
        middle = (12 * (phone // half) + 12 * (phone % half) / half) * HOUR
        day = math.floor((after - middle - self.share * DAY / 2) / DAY + 1e-9) + 1
        return Session(day * DAY + middle - self.share * DAY / 2, day * DAY + middle + self.share * DAY / 2)


@dataclass(frozen=True)
class SecondHalfSeldom:
    """Keeps the first half always online, and each of the others in a random share of the hours."""

    phones: int
    share: float
    seed: int

    def next_session(self, phone: int, after: float) -> Session:
        if phone < self.phones // 2:
            return Session(0, math.inf)
        hour = int(after // HOUR)
        while generator(self.seed, "hours", phone, hour).random() >= self.share:
            hour += 1
        return Session(hour * HOUR, (hour + 1) * HOUR)
