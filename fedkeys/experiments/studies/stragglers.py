"""Four ways to close a round, when the slow phones hold a different kind of text."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE, Hardware
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import two_kinds
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, column, figure_of
from fedkeys.models.seeds import generator

_PHONES, _AT_ONCE, _TARGET = 40, 6, 0.35
_CLOSINGS: dict[str, dict[str, object]] = {
    "wait for all": {"close": "all", "cohort": _AT_ONCE, "eval_every": 2},
    "deadline": {"close": "deadline", "cohort": _AT_ONCE, "deadline": 18, "eval_every": 3},
    "timed": {"close": "timed", "cohort": _AT_ONCE, "deadline": 18, "eval_every": 4},
    "buffered": {"close": "buffered", "cohort": _AT_ONCE // 2, "over_select": 2, "deadline": 90, "eval_every": 8},
}
_LOSSES = ("fast_early_bits", "slow_early_bits", "fast_late_bits", "slow_late_bits")


def _hardware(seed: int, phone: int) -> Hardware:
    usual = 400 if phone < _PHONES // 2 else 100
    return MEDIAN_PHONE._replace(chars_per_second=usual * generator(seed, "speed", phone).lognormal(0, 0.25))


def _phones(trial: Trial) -> Parts:
    return Parts(two_kinds(_PHONES, trial), hardware=partial(_hardware, trial.seed))


def _arms(size: Size) -> list[Arm]:
    return [
        Arm(name, _phones, settings | {"rounds": 10_000}, lambda record: record.simulated_seconds / size.of(900))
        for name, settings in _CLOSINGS.items()
    ]


_COLUMNS = ("simulated_seconds_to_target", "idle_share", *_LOSSES)


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    last = run.records[-1]
    measures = {
        "simulated_seconds_to_target": run.reaches(_TARGET, "simulated_seconds"),
        "idle_share": 1 - last.training_seconds / (_AT_ONCE * last.simulated_seconds),
    }
    early = min(run.scored, key=lambda record: abs(record.simulated_seconds - last.simulated_seconds / 4))
    return measures | dict(zip(_LOSSES, run.halves[early.round] + run.halves[last.round], strict=True))


def _draw(figure: Figure, results: Results, table: Table) -> None:
    course, idle, groups = plots.panels(
        figure,
        ("Everyone's text", "simulated minutes", "held-out accuracy (%)"),
        ("Six phones are asked at a time", "how a round closes", "share of their time spent idle (%)"),
        ("A quarter of the way, and at the end", "how a round closes", "held-out loss (bits a character)"),
    )
    plots.curves(course, results, plots.accuracy_by("simulated_seconds", 60))
    plots.mark_target(course, _TARGET)
    plots.bars(idle, {"idle": {arm: column(rows, "idle_share", 0.01) for arm, rows in table.items()}})
    labels = {key: key.removesuffix("_bits").replace("_", ", ") for key in _LOSSES}
    plots.bars(groups, {labels[key]: {arm: column(rows, key) for arm, rows in table.items()} for key in _LOSSES})
    losses = [loss for rows in table.values() for row in rows for key in _LOSSES if (loss := row[key])]
    groups.set_ylim(min(losses, default=3) - 0.4, max(losses, default=3) + 0.4)  # from zero, all would look alike


def _conclude(means: Mapping[str, Measures]) -> str:
    times = ", ".join(
        f"{figure_of(row['simulated_seconds_to_target'], '{:.0f} s', 'too long')} ({arm})" for arm, row in means.items()
    )
    slow = {arm: bits for arm, row in means.items() if (bits := row["slow_late_bits"])}
    if not slow:
        return "No arm has a result."
    best, worst = (pick(slow, key=slow.__getitem__) for pick in (min, max))
    return (
        f"Reaching {_TARGET:.0%} took {times}. The slow phones' text ended best under {best!r} ({slow[best]:.2f} bits) "
        f"and worst under {worst!r} ({slow[worst]:.2f})."
    )


STUDY = Study(
    "20 fast phones of chat, and 20 of Shakespeare that are four times slower",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
)
