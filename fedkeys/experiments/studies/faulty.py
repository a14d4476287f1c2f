"""Each way of combining reports, in a sound fleet and in one where some phones send faulty reports."""

from fedkeys.experiments.measures import late
from fedkeys.experiments.plots import curves
from fedkeys.experiments.study import Arm, Study

_FLEETS = {"sound": {}, "faulty": {"faulty_rate": 0.2}}
# A cohort often has more than its share of faulty phones, so the trim allows for more.
_AGGREGATORS: dict[str, dict[str, object]] = {
    "mean": {},
    "clipped mean": {"defence": "clip", "client_lr": 16.0},
    "median": {"aggregator": "median"},
    "trimmed mean": {"aggregator": "trimmed-mean", "trim": 0.3},
    "Krum": {"aggregator": "krum", "trim": 0.3},
}

STUDY = Study(
    "50 phones with 2,000 characters of chat each, 10 a round, three steps each",
    {"cohort": 10, "max_examples": 30, "rounds": 16, "eval_every": 2},
    [Arm(f"{fleet}: {name}", _AGGREGATORS[name] | _FLEETS[fleet]) for fleet in _FLEETS for name in _AGGREGATORS],
    {"late_accuracy": late("accuracy"), "late_bits": late("bits_per_char")},
    [curves("No phone is faulty", only="sound"), curves("A phone is faulty with a chance of 20%", only="faulty")],
)
