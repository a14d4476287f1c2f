"""Client drift, where each phone's many steps lead it towards its own text, and two cures: FedProx and SCAFFOLD.

Phones by person write too much alike to drift far, so the words are dealt by the skewed split.
"""

from functools import partial

from fedkeys.experiments.fleets import fifty_people
from fedkeys.experiments.measures import last, late
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

_SKEWED = partial(fifty_people, split="skewed")

STUDY = Study(
    "50 phones with the skewed split of chat, 5 a round, E=4, B=10",
    {"cohort": 5, "epochs": 4, "max_examples": 40, "weighting": "uniform", "rounds": 32, "eval_every": 2},
    [
        Arm("FedAvg", {}, _SKEWED),
        Arm("FedProx μ=0.003", {"algorithm": "fedprox", "proximal": 0.003}, _SKEWED),
        Arm("FedProx μ=0.03", {"algorithm": "fedprox", "proximal": 0.03, "client_lr": 4.0}, _SKEWED),
        Arm("SCAFFOLD", {"algorithm": "scaffold"}, _SKEWED),
    ],
    {"late_bits": late("bits_per_char"), "late_accuracy": late("accuracy"), "bytes_up": last("bytes_up")},
    [
        curves("By rounds", "bits_per_char"),
        curves("By bytes: SCAFFOLD sends a second array with each model", "bits_per_char", "bytes_up"),
    ],
)
