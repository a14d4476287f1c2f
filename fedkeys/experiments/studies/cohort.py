"""More phones a round, at several amounts of local work: Table 1 of McMahan et al. 2017."""

from fedkeys.experiments.measures import last, to_reach
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

_TARGET = 0.33
_WORK = {f"E={e}, B={b}": {"epochs": e, "batch_size": b} for e, b in ((1, "all"), (1, 10), (3, 10))}
_RATES = {"E=3, B=10, C=0.02": 4.0}


def _arm(work: str, fraction: float) -> Arm:
    name = f"{work}, C={fraction}"
    return Arm(name, {**_WORK[work], "fraction": fraction, "client_lr": _RATES.get(name, 8.0)})


STUDY = Study(
    "50 phones with 2,000 characters of chat each, all available",
    {"rounds": 32, "eval_every": 2},
    [_arm(work, fraction) for work in _WORK for fraction in (0.02, 0.1, 0.3)],
    {"accuracy": last("accuracy"), "bits_per_char": last("bits_per_char"), "rounds_to_target": to_reach(_TARGET)},
    [curves(work, only=work, target=_TARGET) for work in _WORK],
)
