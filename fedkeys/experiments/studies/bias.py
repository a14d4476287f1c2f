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
_FAVOURED, _DISFAVOURED = final_loss_of_half(0), final_loss_of_half(1)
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


def _harm(run: Run) -> float:
    return _DISFAVOURED(run) - _DISFAVOURED(run.twin(_EQUAL))


def _harm_to_favoured(run: Run) -> float:
    return _FAVOURED(run) - _FAVOURED(run.twin(_EQUAL))


def _uncorrected(run: Run) -> Run:
    handicap = run.arm.partition(":")[0]
    return run if run.arm == _EQUAL else run.twin(f"{handicap}: uncorrected")


def _won_back(run: Run) -> float | None:
    uncorrected = _harm(_uncorrected(run))
    return 1 - _harm(run) / uncorrected if uncorrected else None


_GROUPS = {"disfavoured (Shakespeare)": _harm, "favoured (chat)": _harm_to_favoured}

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
    {
        "disfavoured_bits_rise": _harm,
        "favoured_bits_rise": _harm_to_favoured,
        "won_back_share": _won_back,
        "favoured_bits_cost": lambda run: _FAVOURED(run) - _FAVOURED(_uncorrected(run)),
    },
    [
        bars("Timed rounds: Shakespeare's phones are four times slower", _UP, _GROUPS, only="slow"),
        bars("Shakespeare's phones are online a quarter as often", _UP, _GROUPS, only="seldom"),
    ],
    progress=lambda record, length: record.chars_trained / (1e6 * length),
)
