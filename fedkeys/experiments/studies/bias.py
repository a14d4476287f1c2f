"""What the slow and the seldom online lose against a fleet of equals that does the same total work."""

import math
from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.availability import HOUR
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import SecondHalfSeldom, two_kinds
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, column, figure_of, twin

_PHONES, _EQUAL = 40, "equal"
_CURES: dict[str, dict[str, dict[str, str]]] = {
    "slow": {"uncorrected": {}, "correct steps": {"correct": "steps"}, "select freshest": {"selection": "freshest"}},
    "seldom": {"uncorrected": {}, "correct rates": {"correct": "rates"}, "select freshest": {"selection": "freshest"}},
}


def _phones(handicap: str, trial: Trial) -> Parts:
    speeds = (160, 40) if handicap == "slow" else (100, 100)
    return Parts(
        two_kinds(_PHONES, trial),
        SecondHalfSeldom(_PHONES, 0.25, trial.seed) if handicap == "seldom" else None,
        lambda phone: MEDIAN_PHONE._replace(chars_per_second=speeds[phone >= _PHONES // 2]),
    )


def _arms(size: Size) -> list[Arm]:
    # An average of the late models, so that the last cohort's make-up doesn't decide.
    usual = {"close": "timed", "deadline": 30, "cohort": 6, "pause": HOUR, "averaging": 0.2}
    usual |= {"rounds": 10_000, "eval_every": 20}

    def arm(name: str, handicap: str, cure: dict[str, str]) -> Arm:
        phones, rate_of = partial(_phones, handicap), None if name == _EQUAL else _EQUAL
        return Arm(name, phones, usual | cure, lambda record: record.chars_trained / size.of(1e6), rate_of=rate_of)

    cured = [arm(f"{bias}: {name}", bias, cure) for bias, cures in _CURES.items() for name, cure in cures.items()]
    return [arm(_EQUAL, _EQUAL, {}), *cured]


_COLUMNS = ("disfavoured_bits_rise", "favoured_bits_rise", "won_back_share", "favoured_bits_cost")


def _measure(arm: str, run: Run, results: Results) -> Measures:
    def final(name: str) -> tuple[float, float]:
        """The favoured half's loss, and the other's. NaN where that arm diverged."""
        other = twin(run, results[name])
        return (math.nan, math.nan) if other.diverged else other.halves[max(other.halves)]

    own, equal, bias = final(arm), final(_EQUAL), arm.partition(":")[0]
    measures = {"disfavoured_bits_rise": own[1] - equal[1], "favoured_bits_rise": own[0] - equal[0]}
    if bias in _CURES:
        uncorrected = final(f"{bias}: uncorrected")
        measures["won_back_share"] = 1 - (own[1] - equal[1]) / (uncorrected[1] - equal[1] or math.nan)
        measures["favoured_bits_cost"] = own[0] - uncorrected[0]
    return {key: value for key, value in measures.items() if not math.isnan(value)}


def _draw(figure: Figure, _: Results, table: Table) -> None:
    up = "loss above a fleet of equals (bits a character)"
    made = plots.panels(
        figure,
        ("Timed rounds: Shakespeare's phones are four times slower", "correction", up),
        ("Shakespeare's phones are online a quarter as often", "correction", up),
    )
    groups = {"disfavoured (Shakespeare)": "disfavoured_bits_rise", "favoured (chat)": "favoured_bits_rise"}
    for axes, (bias, cures) in zip(made, _CURES.items(), strict=True):
        rows = {cure: table[f"{bias}: {cure}"] for cure in cures}
        plots.bars(axes, {label: {c: column(rows[c], key) for c in cures} for label, key in groups.items()})
        axes.axhline(0, color="black", linewidth=0.8)


def _conclude(means: Mapping[str, Measures]) -> str:
    sentences = []
    for bias, label in (("slow", "Slow phones"), ("seldom", "Seldom online phones")):
        rows = {cure: means[f"{bias}: {cure}"] for cure in _CURES[bias]}
        harm = figure_of(rows.pop("uncorrected")["disfavoured_bits_rise"], "{:+.3f}")
        cures = (
            f"{cure!r} won back {figure_of(row['won_back_share'], '{:.0%}')} "
            f"({figure_of(row['favoured_bits_cost'], '{:+.3f}')} for the others)"
            for cure, row in rows.items()
        )
        sentences.append(f"{label}' loss changed by {harm} bits a character: {' and '.join(cures)}.")
    return " ".join(sentences)


STUDY = Study(
    "20 phones of chat and 20 of Shakespeare, 6 a round, the same total work",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
)
