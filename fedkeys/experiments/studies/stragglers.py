"""Four ways to close a round, when the slow phones hold a different kind of text."""

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE, Hardware
from fedkeys.experiments.fleets import Trial, two_kinds
from fedkeys.experiments.measures import Run, final_loss_of_half, to_reach
from fedkeys.experiments.plots import LOSS, bars, curves
from fedkeys.experiments.study import Arm, Study
from fedkeys.models.seeds import generator

_PHONES, _AT_ONCE, _TARGET = 40, 6, 0.35


def _phones(trial: Trial) -> Parts:
    def hardware(phone: int) -> Hardware:
        usual = 400 if phone < _PHONES // 2 else 100
        return MEDIAN_PHONE._replace(chars_per_second=usual * generator(trial.seed, "speed", phone).lognormal(0, 0.25))

    return Parts(two_kinds(_PHONES, trial), hardware=hardware)


def _idle(run: Run) -> float:
    return 1 - run.records[-1].training_seconds / (_AT_ONCE * run.records[-1].simulated_seconds)


_LOSSES = {"fast_bits": final_loss_of_half(0), "slow_bits": final_loss_of_half(1)}

STUDY = Study(
    "20 fast phones of chat, and 20 of Shakespeare that are four times slower",
    {"cohort": _AT_ONCE, "rounds": 10_000},
    [
        Arm("wait for all", {"close": "all", "eval_every": 2}, _phones),
        Arm("deadline", {"close": "deadline", "deadline": 18, "eval_every": 3}, _phones),
        Arm("timed", {"close": "timed", "deadline": 18, "eval_every": 4}, _phones),
        Arm("buffered", {"close": "buffered", "cohort": 3, "over_select": 2, "deadline": 90, "eval_every": 8}, _phones),
    ],
    {"simulated_seconds_to_target": to_reach(_TARGET, "simulated_seconds"), "idle_share": _idle, **_LOSSES},
    [
        curves("Everyone's text", across="simulated_seconds", target=_TARGET),
        bars("Six phones are asked at a time", "share of their time spent idle", {"idle": _idle}),
        bars("Each half's text, at the end", LOSS, _LOSSES),
    ],
    progress=lambda record, length: record.simulated_seconds / round(900 * length),
)
