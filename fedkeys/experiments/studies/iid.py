"""The same text dealt evenly, by person, and by word.

Dealing by word also destroys the order of the words. The control loses that order too, but is dealt evenly.
"""

from functools import partial

from fedkeys.config.parts import Parts
from fedkeys.corpora.text import PhoneText, dealt_evenly
from fedkeys.experiments.fleets import Trial, fifty_people, people
from fedkeys.experiments.measures import Run, best_accuracy, mean
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study


def _shuffled_words(trial: Trial) -> Parts:
    """Deal everyone's training words out evenly, in messages of the usual length. Held-out messages stay whole."""
    texts = people(50, trial, split="iid")
    messages = [message for text in texts for message in text.training]
    words = [word for message in messages for word in message.split()]
    length, dealt = max(1, round(len(words) / len(messages))), []
    for hand, text in zip(dealt_evenly(words, len(texts), trial.seed, "deal words"), texts, strict=True):
        training = [b" ".join(hand[start : start + length]) for start in range(0, len(hand), length)]
        dealt.append(PhoneText(training, text.held_out))
    return Parts(dealt)


def _second_half(run: Run) -> float | None:
    return mean(record.accuracy for record in run.scored[len(run.scored) // 2 :])


STUDY = Study(
    "50 phones share 100,000 characters of chat, 5 a round, E=2, B=10",
    {"cohort": 5, "epochs": 2, "max_examples": 40, "rounds": 50, "eval_every": 1},
    [
        Arm("IID", {}, partial(fifty_people, split="iid")),
        Arm("by person", {}, partial(fifty_people, split="person")),
        Arm("skewed", {}, partial(fifty_people, split="skewed")),
        Arm("shuffled words, IID", {}, _shuffled_words),
    ],
    {"late_accuracy": _second_half, "best_accuracy": best_accuracy},
    [curves("Accuracy"), curves("Loss", "bits_per_char")],
)
