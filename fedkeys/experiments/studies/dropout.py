"""Every phone is wanted, and ever fewer report: at random, or because it is day where they are."""

import math
from functools import partial
from typing import NamedTuple

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.availability import DAY, HOUR, Session
from fedkeys.experiments.fleets import Trial, two_kinds
from fedkeys.experiments.measures import Run, mean
from fedkeys.experiments.plots import LOSS, curves, trend
from fedkeys.experiments.study import Arm, Study

_PHONES, _HALF = 20, 10
_AT_RANDOM = {share: f"{share}% at random" for share in (10, 25, 50)}
_BY_TIME = {share: f"{share}% by time of day" for share in (10, 25, 50)}


class _Nightly(NamedTuple):
    """Keeps phones online for a share of each day, around midnight. The two halves live twelve hours apart."""

    share: float

    def next_session(self, phone: int, after: float) -> Session:
        middle, reach = 12 * phone / _HALF * HOUR, self.share * DAY / 2
        day = math.floor((after - middle - reach) / DAY + 1e-9) + 1
        return Session(day * DAY + middle - reach, day * DAY + middle + reach)


def _phones(trial: Trial, night: _Nightly | None = None) -> Parts:
    return Parts(two_kinds(_PHONES, trial), night)


def _last_day(run: Run) -> float | None:
    """Average the loss over 24 rounds, so that the hour at which a run ends doesn't decide."""
    return mean(record.bits_per_char for record in run.scored[-24:])


STUDY = Study(
    "10 phones of chat and 10 of Shakespeare, twelve hours apart, E=1, B=10",
    {"fraction": 1, "pause": HOUR, "rounds": 48, "eval_every": 1},
    [
        Arm("100%", {}, _phones),
        *(Arm(name, {"dropout_rate": 1 - share / 100}, _phones) for share, name in _AT_RANDOM.items()),
        *(Arm(name, {}, partial(_phones, night=_Nightly(share / 100))) for share, name in _BY_TIME.items()),
    ],
    {
        "last_day_bits": _last_day,
        "reported_share": lambda run: mean(record.reported / _PHONES for record in run.records),
        "empty_rounds": lambda run: sum(not record.reported for record in run.records),
    },
    [
        trend(
            "Over the last day",
            "share of the phones that report (%)",
            LOSS,
            _last_day,
            {"at random": _AT_RANDOM | {100: "100%"}, "by time of day": _BY_TIME | {100: "100%"}},
        ),
        curves("In hourly rounds", "bits_per_char", only="25%|100%"),
    ],
)
