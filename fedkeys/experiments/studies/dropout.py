"""Every phone is wanted, and ever fewer report: at random, or because it is day where they are."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.device_sim.fleet.availability import HOUR
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import Nightly, two_kinds
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, figure_of, mean

_PHONES = 20
_SHARES = (1.0, 0.5, 0.25, 0.1)
_WAYS = ("at random", "by time of day")


def _name(way: str, share: float) -> str:
    return "100%" if share == 1 else f"{share:.0%} {way}"


def _phones(night: float | None, trial: Trial) -> Parts:
    return Parts(two_kinds(_PHONES, trial), Nightly(_PHONES, night) if night else None)


def _arms(size: Size) -> list[Arm]:
    usual = {"fraction": 1, "rounds": size.of(48), "eval_every": 1, "pause": HOUR}
    return [
        *(Arm(_name(_WAYS[0], s), partial(_phones, None), usual | {"dropout_rate": 1 - s}) for s in _SHARES),
        *(Arm(_name(_WAYS[1], s), partial(_phones, s), usual) for s in _SHARES[1:]),
    ]


_COLUMNS = ("reported_share", "empty_rounds", "last_day_bits")


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    return {
        "reported_share": sum(record.reported for record in run.records) / len(run.records) / _PHONES,
        "empty_rounds": sum(not record.reported for record in run.records),
        # The mean over 24 rounds, so that the hour at which a run ends doesn't decide.
        "last_day_bits": mean(record.bits_per_char for record in run.scored[-24:]),
    }


def _chat_loss(run: Run) -> plots.Points:
    rounds = [number for number in run.halves if number > 8]
    return rounds, [run.halves[number][0] for number in rounds]


def _draw(figure: Figure, results: Results, table: Table) -> None:
    up = "held-out loss (bits a character)"
    ends, course = plots.panels(
        figure,
        ("Everyone's text, over the last day", "share of the phones that report (%)", up),
        ("The chat half, first seed", "rounds, an hour apart", up),
    )
    seeds, shares = range(len(results["100%"])), sorted(_SHARES)
    percents = [100 * share for share in shares]
    plots.lines(
        ends,
        {way: [(percents, [table[_name(way, s)][n]["last_day_bits"] for s in shares]) for n in seeds] for way in _WAYS},
    )
    plots.curves(course, {arm: results[arm][:1] for arm in (*(_name(way, 0.25) for way in _WAYS), "100%")}, _chat_loss)


def _conclude(means: Mapping[str, Measures]) -> str:
    def bits(way: str, share: float) -> str:
        return figure_of(means[_name(way, share)]["last_day_bits"], "{:.2f}")

    parts = (f"with {s:.0%}, {bits(_WAYS[0], s)} at random and {bits(_WAYS[1], s)} by time of day" for s in _SHARES[1:])
    return f"With every phone reporting, the last day's loss was {bits('', 1)} bits a character; {'; '.join(parts)}."


STUDY = Study(
    "10 phones of chat and 10 of Shakespeare, twelve hours apart, E=1, B=10",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
)
