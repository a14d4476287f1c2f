"""One global model against a model for each phone: fine-tuned, FedPer's and Ditto's, on that phone's held-out text."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fedkeys.algorithms import fedavg
from fedkeys.algorithms.interface import Algorithm, LocalTask
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config.parts import Parts
from fedkeys.experiments.fleets import Trial, two_kinds
from fedkeys.experiments.measures import Run, last
from fedkeys.experiments.plots import bars, lines
from fedkeys.experiments.study import Arm, Study
from fedkeys.models.weights import Weights

_GLOBAL, _PERSONAL, _SAVED = "global", "fine-tuned|FedPer|Ditto", "bits a character saved"


def _phones(trial: Trial, fine_tuning_rate: float | None = None) -> Parts:
    # At a steady rate, any small step would improve the last model, and would pass for personalisation.
    def slowing(round: int, work: LocalWork) -> LocalWork:
        share = float(np.clip(2 - 2 * round / trial.rounds, 0.05, 1))
        return work.replace(learning_rate=share * work.learning_rate)

    def fine_tuned(task: LocalTask) -> Weights:
        gentler = replace(task, work=task.work.replace(learning_rate=fine_tuning_rate))
        change = fedavg.client_update(gentler).change
        return {name: value + change[name] for name, value in task.model.items()}

    algorithm = Algorithm(personal_model=fine_tuned) if fine_tuning_rate else None
    # Four times the usual text, or there would be too little to learn a person from.
    return Parts(two_kinds(16, trial, chars=8_000), algorithm=algorithm, laid_over=Algorithm(local_work=slowing))


def _gains(run: Run) -> NDArray[np.float64]:
    """Give the bits a character that each phone saves against the global arm's model."""
    return run.twin(_GLOBAL).by_phone("bits_per_char") - run.by_phone("personal_bits_per_char")


def _helped(run: Run) -> float | None:
    return None if run.arm == _GLOBAL else float(np.mean(_gains(run) > 0))


def _saved(half: int, run: Run) -> float | None:
    return None if run.arm == _GLOBAL else float(np.split(_gains(run), 2)[half].mean())


_CHAT, _SHAKESPEARE = partial(_saved, 0), partial(_saved, 1)

STUDY = Study(
    "8 phones of chat and 8 of Shakespeare, with 8,000 characters each, 8 a round, E=1, B=10",
    {"cohort": 8, "rounds": 12, "eval_every": 10_000},
    [
        Arm(_GLOBAL, {}, _phones),
        *(Arm(f"fine-tuned at {rate}", {}, partial(_phones, fine_tuning_rate=rate), _GLOBAL) for rate in (0.5, 2)),
        Arm("FedPer", {"algorithm": "fedper"}, _phones),
        *(Arm(f"Ditto λ={pull}", {"algorithm": "ditto", "proximal": pull}, _phones) for pull in (0.006, 0.03, 0.15)),
    ],
    {
        "own_bits": lambda run: run.records[-1].personal_bits_per_char or run.records[-1].bits_per_char,
        "own_accuracy": lambda run: run.records[-1].personal_accuracy or run.records[-1].accuracy,
        "newcomer_bits": last("bits_per_char"),
        "helped_share": _helped,
        "chat_bits_saved": _CHAT,
        "shakespeare_bits_saved": _SHAKESPEARE,
    },
    [
        lines(
            "What each phone gains from its own model",
            "phones, from the least helped",
            _SAVED,
            lambda run: (range(1, 17), sorted(_gains(run))),
            only=_PERSONAL,
        ),
        bars("The mean gain of each kind of phone", _SAVED, {"chat": _CHAT, "Shakespeare": _SHAKESPEARE}, _PERSONAL),
    ],
)
