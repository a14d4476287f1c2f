"""What a model memorises, what noise costs, and what a single report gives away."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from msgspec.structs import asdict

from fedkeys.config import Config
from fedkeys.config.parts import Parts
from fedkeys.config.private import suited_to_noise
from fedkeys.experiments import canaries, plots
from fedkeys.experiments.eavesdropping import PRINTABLE, Overheard, overhear
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, column, figure_of
from fedkeys.models.files import KEYBOARD, WEIGHTS
from fedkeys.models.public_start import Start
from fedkeys.models.weights import Architecture, load_weights
from fedkeys.recording.folder import stored_summary

_PHONES = 120
_FLEETS, _EPSILONS = (635, 10_000, 1_000_000), (0.5, 2, 8)
_MOST_ROUNDS, _PLAIN_RATE = 24, 0.02
_FROM_PUBLIC: dict[str, Any] = {
    "algorithm": "tuned",
    "init": Start.PUBLIC,
    "eval_every": 10_000,
    **asdict(Architecture()),
}
_NOISED = "noised, ε=8"
_AUDITED: dict[str, dict[str, Any]] = {"plain": {}, "clipped": {"clip_norm": 0.25}, _NOISED: {"dp_epsilon": 8}}
_EXPOSURES = [f"exposure_{times}x" for times in canaries.REPEATS]


def _name(fleet: int, epsilon: float) -> str:
    return f"{fleet:,} phones, ε={epsilon}"


def _with_secrets(trial: Trial) -> Parts:
    return Parts(canaries.planted(people(_PHONES, trial), trial.seed))


def _arm(name: str, settings: dict[str, Any], size: Size) -> Arm:
    """Make an arm with what `fedkeys run` would choose for its noise, but with few rounds."""
    config = Config(**_FROM_PUBLIC | settings)
    if not config.is_private:
        plain = {"rounds": size.of(_MOST_ROUNDS), "selection": "random"}
        return Arm(name, _with_secrets, config.given() | plain, rate=_PLAIN_RATE)
    usual = suited_to_noise(config, _PHONES, always_online=True).given()["rounds"]
    config = replace(config, rounds=min(usual, size.of(_MOST_ROUNDS)), dp_repeatable=True)
    config = suited_to_noise(config, _PHONES, always_online=True)
    return Arm(name, _with_secrets, config.given(), rate=config.server_lr)


def _arms(size: Size) -> list[Arm]:
    scaled = {_name(fleet, each): {"dp_epsilon": each, "dp_fleet": fleet} for fleet in _FLEETS for each in _EPSILONS}
    return [_arm(name, settings, size) for name, settings in (_AUDITED | scaled).items()]


def _exposures(run: Run) -> list[float]:
    secrets = canaries.secrets(run.trial.seed).values()
    return [fmean(canaries.exposure(run.folder / KEYBOARD, code) for code in codes) for codes in secrets]


def _overheard(run: Run, *, masked: bool) -> Overheard:
    return overhear(load_weights(run.folder / WEIGHTS), people(1, run.trial)[0], masked=masked)


def _telling(run: Run, *, masked: bool) -> float:
    """Masks are new every time, and one draw strays far from chance."""
    return fmean(_overheard(run, masked=masked).telling for _ in range(30 if masked else 1))


_COLUMNS = ("accuracy", *_EXPOSURES, "open_report_auc", "masked_report_auc", "start_accuracy")


def _measure(arm: str, run: Run, _: Results) -> Measures:
    measures = {"accuracy": run.accuracy, "start_accuracy": stored_summary(run.folder)["start"]["accuracy"]}
    if arm in _AUDITED:
        measures |= zip(_EXPOSURES, _exposures(run), strict=True)
    if arm == "plain":
        measures |= {"open_report_auc": _telling(run, masked=False), "masked_report_auc": _telling(run, masked=True)}
    return measures


def _draw(figure: Figure, results: Results, table: Table) -> None:
    figure.set_figheight(8)
    movement = "how far its embedding moves"
    memorised, cost, *reports = plots.panels(
        figure,
        (
            f"Secrets of {canaries.DIGITS} digits, among {_PHONES} phones",
            "times that one phone typed it",
            "exposure (bits of 16.6)",
        ),
        ("With the noise of a larger fleet", "ε, at δ = 10⁻⁶", "held-out accuracy (%)"),
        ("One phone's report, in the open", "character", movement),
        ("The same report, masked", "character", movement),
        rows=2,
    )
    places = range(len(canaries.REPEATS))
    plots.lines(
        memorised, {arm: [(places, [row[key] for key in _EXPOSURES]) for row in table[arm]] for arm in _AUDITED}
    )
    memorised.set_xticks(places, list(map(str, canaries.REPEATS)))
    places, seeds = range(len(_EPSILONS)), range(len(results["plain"]))
    accuracies = {
        f"{f:,} phones": [(places, column([table[_name(f, e)][n] for e in _EPSILONS], "accuracy", 0.01)) for n in seeds]
        for f in _FLEETS
    }
    for label, key in (("no noise", "accuracy"), ("the public start alone", "start_accuracy")):
        accuracies[label] = [(places, column([row] * len(places), key, 0.01)) for row in table["plain"]]
    plots.lines(cost, accuracies)
    cost.set_xticks(places, list(map(str, _EPSILONS)))
    if results["plain"][0].diverged:
        return
    for axes, masked in zip(reports, (False, True), strict=True):
        typed, moved = _overheard(results["plain"][0], masked=masked)
        axes.plot(PRINTABLE[typed], moved[typed], "o", color="#0072b2", markersize=4, label="typed on this phone")
        axes.plot(PRINTABLE[~typed], moved[~typed], "x", color="#d55e00", markersize=4, label="never typed")
        axes.set_xticks(list(b"!0AMZamz"), list("!0AMZamz"))
    reports[0].legend(fontsize=8.5)


def _conclude(means: Mapping[str, Measures]) -> str:
    def accuracy(arm: str, key: str = "accuracy") -> str:
        return figure_of(means[arm][key], "{:.1%}")

    most, epsilon = canaries.REPEATS[-1], _EPSILONS[-1]
    exposed = ", ".join(f"{figure_of(means[arm][f'exposure_{most}x'], '{:.1f}')} ({arm})" for arm in _AUDITED)
    fleets = ", ".join(f"{accuracy(_name(fleet, epsilon))} with that of {fleet:,} phones" for fleet in _FLEETS)
    open_, masked = (figure_of(means["plain"][f"{kind}_report_auc"], "{:.0%}") for kind in ("open", "masked"))
    return (
        f"The public start alone scored {accuracy('plain', 'start_accuracy')}, and training without noise made that "
        f"{accuracy('plain')}. At ε={epsilon} it was {accuracy(_NOISED)} with the noise of these {_PHONES} phones, "
        f"{fleets}. A secret typed {most} times was exposed by this many bits: {exposed}. "
        f"One report told a typed character from another {open_} of the time, and {masked} when masked."
    )


STUDY = Study(
    f"{_PHONES} phones with 2,000 characters of chat each, under tuned",
    _arms,
    _COLUMNS,
    _measure,
    _draw,
    _conclude,
    network="the standard network, from the public start",
)
