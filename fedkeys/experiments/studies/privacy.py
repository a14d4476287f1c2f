"""What a model memorises, what noise costs, and what a single report gives away."""

from functools import cache, partial
from statistics import fmean

from matplotlib.axes import Axes

from fedkeys.config.parts import Parts
from fedkeys.experiments import canaries
from fedkeys.experiments.eavesdropping import PRINTABLE, Overheard, overhear
from fedkeys.experiments.fleets import Trial, people
from fedkeys.experiments.measures import Results, Run, last
from fedkeys.experiments.plots import lines, trend
from fedkeys.experiments.study import Arm, Panel, Study
from fedkeys.models.files import KEYBOARD, WEIGHTS
from fedkeys.models.weights import load_weights
from fedkeys.recording.folder import stored_summary

_PHONES, _EPSILONS = 120, (0.5, 2, 8)
# For each fleet and ε, the rounds that `fedkeys run` would choose, but 24 at most. It chooses the rest as usual.
_ROUNDS = {635: (12, 12, 12), 10_000: (13, 24, 24), 1_000_000: (24, 24, 24)}
_UNNOISED = {"rounds": 24, "selection": "random", "server_lr": 0.02}
_AUDITED = ("plain", "clipped", "noised, ε=8")


def _phones(trial: Trial) -> Parts:
    return Parts(canaries.planted(people(_PHONES, trial), trial.seed))


def _noised(name: str, epsilon: float, rounds: int, **others: int) -> Arm:
    return Arm(name, {"dp_epsilon": epsilon, "dp_repeatable": True, "rounds": rounds, **others}, _phones)


def _name(fleet: int, epsilon: float) -> str:
    return f"{fleet:,} phones, ε={epsilon}"


@cache
def _exposure(times: int, run: Run) -> float | None:
    codes = canaries.secrets(run.trial.seed)[times]
    return fmean(canaries.exposure(run.folder / KEYBOARD, code) for code in codes) if run.arm in _AUDITED else None


def _overheard(run: Run, masked: bool) -> Overheard:
    return overhear(load_weights(run.folder / WEIGHTS), people(1, run.trial)[0], masked=masked)


def _telling(run: Run, masked: bool) -> float | None:
    draws = 30 if masked else 1  # masks are new every time, and one draw strays far from chance
    return fmean(_overheard(run, masked).telling for _ in range(draws)) if run.arm == "plain" else None


def _draw_report(axes: Axes, results: Results, masked: bool) -> None:
    if results["plain"][0].diverged:
        return
    typed, moved = _overheard(results["plain"][0], masked)
    axes.plot(PRINTABLE[typed], moved[typed], "o", color="#0072b2", markersize=4, label="typed on this phone")
    axes.plot(PRINTABLE[~typed], moved[~typed], "x", color="#d55e00", markersize=4, label="never typed")
    axes.set_xticks(list(b"!0AMZamz"), list("!0AMZamz"))


STUDY = Study(
    f"{_PHONES} phones with 2,000 characters of chat each, under tuned from the public start",
    {"algorithm": "tuned", "init": "public", "eval_every": 10_000},
    [
        Arm("plain", _UNNOISED, _phones),
        Arm("clipped", _UNNOISED | {"clip_norm": 0.25}, _phones),
        _noised("noised, ε=8", 8, 12),
        *(
            _noised(_name(fleet, epsilon), epsilon, rounds, dp_fleet=fleet)
            for fleet in _ROUNDS
            for epsilon, rounds in zip(_EPSILONS, _ROUNDS[fleet], strict=True)
        ),
    ],
    {
        "accuracy": last("accuracy"),
        **{f"exposure_{times}x": partial(_exposure, times) for times in canaries.REPEATS},
        "open_report_auc": partial(_telling, masked=False),
        "masked_report_auc": partial(_telling, masked=True),
        "start_accuracy": lambda run: stored_summary(run.folder)["start"]["accuracy"],
    },
    [
        lines(
            f"Secrets of {canaries.DIGITS} digits, among {_PHONES} phones",
            "times that one phone typed it",
            "exposure (bits of 16.6)",
            lambda run: (canaries.REPEATS, [_exposure(times, run) for times in canaries.REPEATS]),
            only="|".join(_AUDITED),
        ),
        trend(
            "With the noise of a larger fleet",
            "ε, at δ = 10⁻⁶",
            "held-out accuracy",
            last("accuracy"),
            {f"{fleet:,} phones": {each: _name(fleet, each) for each in _EPSILONS} for fleet in _ROUNDS}
            | {"no noise": dict.fromkeys(_EPSILONS, "plain")},
        ),
        Panel("One report, in the open", "character", "its embedding's move", partial(_draw_report, masked=False)),
        Panel("The same report, masked", "character", "its apparent move", partial(_draw_report, masked=True)),
    ],
    fixed_rates=True,
    base={},
)
