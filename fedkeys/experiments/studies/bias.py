"""What the slow and the seldom online lose against a fleet of equals that does the same total work."""

import math
from functools import partial
from typing import NamedTuple

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.availability import HOUR, Session
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.experiments.fleets import Trial, two_kinds
from fedkeys.experiments.measures import Run, final_loss_of_half
from fedkeys.experiments.plots import bars
from fedkeys.experiments.study import Arm, Study
from fedkeys.models.seeds import generator

_HALF, _EQUAL = 20, "equal"
_UP = "loss above a fleet of equals (bits a character)"


class _SecondHalfSeldom(NamedTuple):
    """Keeps the first half always online, and each of the others in a random quarter of the hours."""

    seed: int

    def next_session(self, phone: int, after: float) -> Session:
        if phone < _HALF:
            return Session(0, math.inf)
        hour = int(after // HOUR)
        while generator(self.seed, "hours", phone, hour).random() >= 0.25:
            hour += 1
        return Session(hour * HOUR, (hour + 1) * HOUR)


def _phones(handicap: str, trial: Trial) -> Parts:
    speeds = (160, 40) if handicap == "slow" else (100, 100)
    return Parts(
        two_kinds(2 * _HALF, trial),
        _SecondHalfSeldom(trial.seed) if handicap == "seldom" else None,
        lambda phone: MEDIAN_PHONE._replace(chars_per_second=speeds[phone // _HALF]),
    )


def _arms(handicap: str, correct: str) -> list[Arm]:
    cures = {
        "uncorrected": {},
        f"correct {correct}": {"correct": correct},
        "select freshest": {"selection": "freshest"},
    }
    return [Arm(f"{handicap}: {name}", cure, partial(_phones, handicap), _EQUAL) for name, cure in cures.items()]


def _harm(half: int, run: Run) -> float:
    loss = final_loss_of_half(half)
    return loss(run) - loss(run.twin(_EQUAL))


_HARMS = {"disfavoured_bits_rise": partial(_harm, 1), "favoured_bits_rise": partial(_harm, 0)}

STUDY = Study(
    "20 phones of chat and 20 of Shakespeare, 6 a round, the same total work",
    # An average of the late models, so that the last cohort's make-up doesn't decide.
    {
        "close": "timed",
        "deadline": 30,
        "cohort": 6,
        "pause": HOUR,
        "averaging": 0.2,
        "rounds": 10_000,
        "eval_every": 20,
    },
    [Arm(_EQUAL, {}, partial(_phones, _EQUAL)), *_arms("slow", "steps"), *_arms("seldom", "rates")],
    _HARMS,
    [
        bars("Timed rounds: Shakespeare's phones are four times slower", _UP, _HARMS, only="slow"),
        bars("Shakespeare's phones are online a quarter as often", _UP, _HARMS, only="seldom"),
    ],
    progress=lambda record, length: record.chars_trained / (1e6 * length),
)
