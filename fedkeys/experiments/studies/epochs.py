"""Very many local epochs (Figure 3 of McMahan et al. 2017), with and without FedProx (Li et al. 2020)."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import people
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, figure_of

_MANY, _PROXIMAL = "E=40", "E=40, FedProx μ=0.01"
_WORK: dict[str, dict[str, float]] = {
    _MANY: {"epochs": 40, "client_lr": 1},  # where its search starts: high rates only overfit less badly
    _PROXIMAL: {"epochs": 40, "proximal": 0.01},
    "E=5": {"epochs": 5},
    "E=1": {"epochs": 1},
}


def _arms(size: Size) -> list[Arm]:
    usual = {"cohort": 3, "rounds": size.of(16), "eval_every": 1}
    arms = [Arm(name, lambda trial: Parts(people(50, trial)), usual | work) for name, work in _WORK.items()]
    # The paper holds the rate fixed as E grows.
    return [*arms, Arm(f"{_MANY} at the rate of E=1", arms[0].phones, arms[0].settings, rate_of="E=1")]


_COLUMNS = ("accuracy", "bits_per_char", "train_loss")


def _measure(_arm: str, run: Run, _: Results) -> Measures:
    return {"accuracy": run.accuracy, "bits_per_char": run.bits, "train_loss": run.records[-1].train_loss}


def _draw(figure: Figure, results: Results, _: Table) -> None:
    held_out, training = plots.panels(
        figure,
        ("The shared model", "rounds", "held-out loss (bits a character)"),
        ("The phones, on their own text as they train", "rounds", "training loss (nats)"),
    )
    plots.curves(held_out, results, plots.bits_by("round"))
    plots.curves(
        training,
        results,
        lambda run: ([each.round for each in run.records], [each.train_loss for each in run.records]),
        legend=False,
    )


def _conclude(means: Mapping[str, Measures]) -> str:
    bits = {arm: row["bits_per_char"] for arm, row in means.items()}
    ends = "; ".join(f"{figure_of(value, '{:.2f}', 'diverged')} at {arm}" for arm, value in bits.items())
    plain, proximal = bits[_MANY], bits[_PROXIMAL]
    change = figure_of(plain and proximal and proximal - plain, "{:+.2f} bits")
    return f"The held-out bits a character ended at {ends}. FedProx changed the loss at {_MANY} by {change}."


STUDY = Study(
    "50 phones with 2,000 characters of chat each, 3 a round, B=10", _arms, _COLUMNS, _measure, _draw, _conclude
)
