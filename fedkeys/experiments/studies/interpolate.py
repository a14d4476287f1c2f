"""The loss along the line through two models: Figure 1 of McMahan et al. 2017.

As there, both models overfit a small sample at one rate. Underfit ones have no variance for an average to cancel.
Trained much longer, they grow so overconfident that any mix helps, whatever its start.
"""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fedkeys.config.parts import Parts
from fedkeys.experiments import plots
from fedkeys.experiments.fleets import first_chars, people, pooled
from fedkeys.experiments.study import Arm, Measures, Results, Run, Size, Study, Table, Trial, figure_of, twin
from fedkeys.models.files import WEIGHTS
from fedkeys.models.inference import OnnxModel
from fedkeys.models.scores import score_messages
from fedkeys.models.weights import load_weights

_FIRST, _SHARED, _APART = "first model", "second, from the same start", "second, from another start"
_CHARS, _RATE = 800, 2.0
_SHARES = [step / 20 for step in range(-4, 25)]


def _phones(half: int, trial: Trial) -> Parts:
    everyone = people(20, trial, split="iid")
    return Parts(pooled([first_chars(everyone[half], _CHARS)], judged_on=everyone))


def _arms(size: Size) -> list[Arm]:
    settings = {"cohort": 1, "rounds": size.of(2), "epochs": 30, "eval_every": 100}
    return [
        Arm(_FIRST, partial(_phones, 0), settings, rate=_RATE),
        Arm(_SHARED, partial(_phones, 1), settings, rate=_RATE),
        Arm(_APART, partial(_phones, 1), settings, seed_offset=1_000, rate=_RATE),
    ]


@cache
def _bits_at(first: Path, second: Path, trial: Trial, share: float) -> float | None:
    ends = [load_weights(folder / WEIGHTS) for folder in (first, second)]
    mixed = {name: np.float32(1 - share) * ends[0][name] + np.float32(share) * ends[1][name] for name in ends[0]}
    held_out = [message for text in people(20, trial, split="iid") for message in text.held_out]
    return score_messages(OnnxModel.from_weights(mixed, int8=False), held_out).bits_per_char


def _line(run: Run, results: Results) -> list[float | None]:
    first = twin(run, results[_FIRST])
    diverged = first.diverged or run.diverged
    return [None if diverged else _bits_at(first.folder, run.folder, run.trial, share) for share in _SHARES]


_COLUMNS = ("bits_per_char", "average_bits", "average_bits_rise")


def _measure(arm: str, run: Run, results: Results) -> Measures:
    line = dict(zip(_SHARES, _line(run, results), strict=True)) if arm != _FIRST else {}
    ends = [bits for bits in (line.get(0), line.get(1)) if bits]
    middle = line.get(0.5)
    return {"bits_per_char": run.bits, "average_bits": middle, "average_bits_rise": middle and middle - min(ends)}


def _draw(figure: Figure, results: Results, _: Table) -> None:
    across, up = "share of the second model in the mix", "held-out loss (bits a character)"
    made = plots.panels(figure, ("From one shared initialisation", across, up), ("From two different ones", across, up))
    for axes, arm in zip(made, (_SHARED, _APART), strict=True):
        plots.lines(axes, {arm: [(_SHARES, _line(run, results)) for run in results[arm]]}, legend=False)
        for end in (0, 1):
            axes.axvline(end, color="#888888", linewidth=0.8)
    low, high = min(axes.get_ylim()[0] for axes in made), max(axes.get_ylim()[1] for axes in made)
    for axes in made:
        axes.set_ylim(low, high)


def _conclude(means: Mapping[str, Measures]) -> str:
    shared, apart = (figure_of(means[arm]["average_bits_rise"], "{:+.2f}") for arm in (_SHARED, _APART))
    return (
        f"Against the better of the two models, averaging them changed the loss by {shared} bits a character from a "
        f"shared start, and by {apart} from different ones."
    )


STUDY = Study(
    "Each model overfits 800 characters of chat, dealt at random, B=10", _arms, _COLUMNS, _measure, _draw, _conclude
)
