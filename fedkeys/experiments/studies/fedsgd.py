"""Rounds and bytes to a target, over local epochs and batch sizes: Table 2 of McMahan et al. 2017."""

from functools import partial

from fedkeys.config.parts import Parts
from fedkeys.experiments.fleets import Trial, people, pooled
from fedkeys.experiments.measures import best_accuracy, to_reach
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

_TARGET = 0.35
_ALONE = {"cohort": 1, "epochs": 5, "rounds": 12, "eval_every": 1, "client_lr": 1.0}


def _on_one_phone(first: int, count: int, trial: Trial) -> Parts:
    everyone = people(50, trial)
    return Parts(pooled(everyone[first : first + count], judged_on=everyone))


STUDY = Study(
    "50 phones with 2,000 characters of chat each, 5 a round",
    {"cohort": 5, "rounds": 40, "eval_every": 1},
    [
        Arm("FedSGD (E=1, B=all)", {"epochs": 1, "batch_size": "all", "rounds": 300, "eval_every": 12}),
        Arm("FedAvg E=5, B=all", {"epochs": 5, "batch_size": "all", "rounds": 80, "eval_every": 3}),
        Arm("FedAvg E=1, B=10", {"epochs": 1, "batch_size": 10, "rounds": 100, "eval_every": 4}),
        Arm("FedAvg E=5, B=10", {"epochs": 5, "batch_size": 10}),
        Arm("pooled SGD, B=10", {"cohort": 1, "max_examples": 250}, partial(_on_one_phone, 0, 50)),
        *(Arm(f"phone {number + 1} alone", _ALONE, partial(_on_one_phone, number, 1)) for number in range(3)),
    ],
    {
        "rounds_to_target": to_reach(_TARGET),
        "bytes_up_to_target": lambda run: to_reach(_TARGET, "bytes_up")(run) if run.arm.startswith("Fed") else None,
        "chars_trained_to_target": to_reach(_TARGET, "chars_trained"),
        "best_accuracy": best_accuracy,
    },
    [
        curves("A round of pooled or lone training has the characters of one at E=1", target=_TARGET, scale="log"),
        curves("The federated arms", across="bytes_up", only="Fed", target=_TARGET, scale="log"),
    ],
    progress=lambda record, _: (record.accuracy or 0) >= _TARGET + 0.02,
    search_by=to_reach(_TARGET),
)
