"""Accuracy against bytes uploaded, for coarser and for sparser reports."""

from fedkeys.experiments.measures import last, late
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

STUDY = Study(
    "50 phones with 2,000 characters of chat each, 10 a round, with the steps of tuned",
    {"cohort": 10, "rounds": 40, "eval_every": 4},
    [
        Arm("32 bits", {"algorithm": "tuned", "wire_precision": "fp32"}),
        Arm("8 bits", {"algorithm": "tuned"}),
        Arm("about 2 bits", {"algorithm": "quantised"}),
        *(Arm(f"top {share:.0%}", {"algorithm": "top-k", "top_share": share}) for share in (0.1, 0.01)),
    ],
    {"late_accuracy": late("accuracy"), "bytes_up": last("bytes_up")},
    [curves("What the uploads buy", across="bytes_up", scale="log"), curves("What they cost in rounds")],
    fixed_rates=True,
    base={"embedding": 16, "hidden": 48},
)
