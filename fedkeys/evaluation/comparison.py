"""Was federation worth it? Keys saved by a phone alone, by the federation, and by pooling everyone's text.

None of the three has a dictionary, so each figure is what was learned from people's text and nothing else.
"""

from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from fedkeys.config import Config
from fedkeys.evaluation.baselines import WordNgram
from fedkeys.evaluation.scores import fleet_of, people_of
from fedkeys.keyboard import Keyboard
from fedkeys.keyboard.typist import Effort, type_all
from fedkeys.models.files import keyboard_file
from fedkeys.models.seeds import generator

# Both keep it to a few seconds. The sample shrinks as the model grows.
_SAMPLE_TIMES_FILE_BYTES = 2_000 * 420_000
_MOST_POOLED_CHARS = 6_000_000
_LONGEST_MESSAGE = 200


class Comparison(NamedTuple):
    alone: Effort
    """A word trigram on each person's own text."""
    federated: Effort
    """The run's network."""
    pooled: Effort
    """A word trigram on everyone's text."""


def compare(run: Path) -> Comparison | None:
    """Type one held-out message each of a few people. Gives None where the corpus is too large to pool quickly."""
    population = people_of(run, Config())[1]
    if sum(owner.training_chars for owner in population.owners) > _MOST_POOLED_CHARS:
        return None
    fleet, draw = fleet_of(population), generator(0, "comparison")
    typists = [fleet[index] for index in draw.permutation(len(fleet))]
    messages = [person.messages[draw.integers(len(person.messages))][:_LONGEST_MESSAGE] for person in typists]
    size = min(3_000, _SAMPLE_TIMES_FILE_BYTES // keyboard_file(run).stat().st_size)
    messages = messages[: 1 + sum(total < size for total in accumulate(map(len, messages)))]
    alone = (
        type_all([message], WordNgram(3, person.history, only_for=[message]).suggest)
        for person, message in zip(typists, messages, strict=False)
    )
    pooled = WordNgram(3, (message for person in fleet for message in person.history), only_for=messages)
    federated = Keyboard.load(run, language="none")
    return Comparison(sum(alone, Effort()), type_all(messages, federated.suggest), type_all(messages, pooled.suggest))
