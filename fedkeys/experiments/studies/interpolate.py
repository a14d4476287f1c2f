"""The loss along the line through two models: Figure 1 of McMahan et al. 2017.

As there, both models overfit a small sample at one rate. Underfit ones have no variance for an average to cancel.
Trained much longer, they grow so overconfident that any mix helps, whatever its start.
"""

from functools import cache, partial

import numpy as np

from fedkeys.config.parts import Parts
from fedkeys.corpora.text import PhoneText
from fedkeys.experiments.fleets import Trial, first_chars, people, pooled
from fedkeys.experiments.measures import Run, last
from fedkeys.experiments.plots import LOSS, Points, lines
from fedkeys.experiments.study import Arm, Study
from fedkeys.models.files import WEIGHTS
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages
from fedkeys.models.weights import load_weights

_FIRST, _SHARED, _APART = "first model", "second, from the same start", "second, from another start"
_SHARES = [step / 20 for step in range(-4, 25)]
_ACROSS = "share of the second model in the mix"


def _phone(number: int, trial: Trial) -> Parts:
    everyone = people(20, trial, split="iid")
    sample = PhoneText(first_chars(everyone[number].training, 800), [])
    return Parts(pooled([sample], judged_on=everyone))


@cache
def _loss_of_mix(run: Run, share: float) -> float:
    first, second = (load_weights(each.folder / WEIGHTS) for each in (run.twin(_FIRST), run))
    mixed = {name: np.float32(1 - share) * first[name] + np.float32(share) * second[name] for name in first}
    held_out = [message for text in people(20, run.trial, split="iid") for message in text.held_out]
    return score_messages(OnnxModel.from_weights(mixed, int8=False), held_out).bits_per_char or 0


def _rise(run: Run) -> float | None:
    """Give the average's loss, less the better model's."""
    return None if run.arm == _FIRST else _loss_of_mix(run, 0.5) - min(_loss_of_mix(run, 0), _loss_of_mix(run, 1))


def _line(run: Run) -> Points:
    return _SHARES, [_loss_of_mix(run, share) for share in _SHARES]


STUDY = Study(
    "Each model overfits 800 characters of chat, dealt at random, B=10",
    {"cohort": 1, "epochs": 30, "client_lr": 2.0, "rounds": 2, "eval_every": 100},
    [
        Arm(_FIRST, {}, partial(_phone, 0)),
        Arm(_SHARED, {}, partial(_phone, 1)),
        Arm(_APART, {}, partial(_phone, 1), seed_offset=1_000),
    ],
    {
        "average_bits_rise": _rise,
        "average_bits": lambda run: None if run.arm == _FIRST else _loss_of_mix(run, 0.5),
        "bits_per_char": last("bits_per_char"),
    },
    [
        lines("From one shared initialisation", _ACROSS, LOSS, _line, only=_SHARED),
        lines("From two different ones", _ACROSS, LOSS, _line, only=_APART),
    ],
    fixed_rates=True,
)
