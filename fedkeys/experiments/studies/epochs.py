"""Very many local epochs (Figure 3 of McMahan et al. 2017), with and without FedProx (Li et al. 2020)."""

from fedkeys.experiments.measures import last
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

STUDY = Study(
    "50 phones with 2,000 characters of chat each, 3 a round, B=10",
    {"cohort": 3, "rounds": 16, "eval_every": 1},
    [
        Arm("E=40", {"epochs": 40, "client_lr": 0.5}),
        Arm("E=40, FedProx μ=0.01", {"epochs": 40, "algorithm": "fedprox", "proximal": 0.01}),
        Arm("E=5", {"epochs": 5, "client_lr": 4.0}),
        Arm("E=1", {"epochs": 1}),
        Arm("E=40 at the rate of E=1", {"epochs": 40}, rate_of="E=1"),  # the paper holds the rate fixed as E grows
    ],
    {name: last(name) for name in ("bits_per_char", "accuracy", "train_loss")},
    [curves("The shared model", "bits_per_char"), curves("The phones, on their own text as they train", "train_loss")],
)
