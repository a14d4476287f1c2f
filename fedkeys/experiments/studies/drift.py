"""Client drift, where each phone's many steps lead it towards its own text, and two cures: FedProx and SCAFFOLD.

Phones by person write too much alike to drift far, so the words are dealt by the skewed split.
"""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, figure_of

_FEDAVG, _SCAFFOLD = "FedAvg", "SCAFFOLD"
_ALGORITHMS: dict[str, dict[str, object]] = {
    _FEDAVG: {},
    **{f"FedProx μ={mu}": {"algorithm": "fedprox", "proximal": mu} for mu in (0.003, 0.03)},
    _SCAFFOLD: {"algorithm": "scaffold", "client_lr": 4},  # where its search starts
}


def _arms(size: Size) -> list[Arm]:
    usual = {"split": "skewed", "cohort": 5, "epochs": 4, "max_examples": 40, "weighting": "uniform"}
    usual |= {"rounds": 2 * size.of(16), "eval_every": 2}
    return [
        Arm(name, lambda trial: Parts(people(50, trial, split="skewed")), usual | settings)
        for name, settings in _ALGORITHMS.items()
    ]


_COLUMNS = ("late_accuracy", "late_bits", "equal_bytes_bits", "bytes_up")


def _measure(_arm: str, run: Run, results: Results) -> Measures:
    fewest_bytes = min(each.records[-1].bytes_up for runs in results.values() for each in runs if not each.diverged)
    return {
        "late_accuracy": run.late("accuracy"),
        "late_bits": run.late("bits_per_char"),
        "equal_bytes_bits": run.until(fewest_bytes, by="bytes_up").late("bits_per_char"),
        "bytes_up": run.records[-1].bytes_up,
    }


def _draw(figure: Figure, results: Results, _: Table) -> None:
    up = "held-out loss (bits a character)"
    by_round, by_bytes = plots.panels(
        figure,
        ("By rounds", "rounds", up),
        ("By bytes: SCAFFOLD sends a second array with each model", "megabytes uploaded (as many go down)", up),
    )
    plots.curves(by_round, results, plots.bits_by("round"))
    plots.curves(by_bytes, results, plots.bits_by("bytes_up", 1e6), legend=False)
    by_bytes.sharey(by_round)


def _conclude(means: Mapping[str, Measures]) -> str:
    def change(arm: str, measure: str) -> str:
        new, old = means[arm][measure], means[_FEDAVG][measure]
        return figure_of(new and old and new - old, "{:+.2f}")

    changes = "; ".join(f"{change(arm, 'late_bits')} for {arm}" for arm in means if arm != _FEDAVG)
    return (
        f"Over the last quarter, FedAvg's held-out loss was {figure_of(means[_FEDAVG]['late_bits'], '{:.2f}')} bits a "
        f"character. After as many rounds, the others differed from it by {changes}. After as many bytes, SCAFFOLD "
        f"differed by {change(_SCAFFOLD, 'equal_bytes_bits')}."
    )


STUDY = Study(
    "50 phones with the skewed split of chat, 5 a round, E=4, B=10", _arms, _COLUMNS, _measure, _draw, _conclude
)
