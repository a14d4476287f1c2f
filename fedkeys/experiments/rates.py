"""Each arm's learning rate: the stored one, or one from a search on a slice of the training text."""

import json
import math
from pathlib import Path
from typing import Annotated

import msgspec

from fedkeys.errors import InputError, RunError, trying_to
from fedkeys.experiments.arms import rate_setting, run_arm
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import Arm, Run, Trial
from fedkeys.files import read_text, replacing
from fedkeys.sweeps.runner import Runner

RATES = "rates.json"
_FIRST_GUESS = {"client_lr": 8.0, "server_lr": 0.05}
_MOST_TRIES = 8
_Rates = dict[str, dict[str, Annotated[float, msgspec.Meta(gt=0, le=1e9)]]]
"""By experiment and arm."""


def stored_rates(name: str, folder: Path) -> dict[str, float]:
    """Read the rates of a search in this folder, or else those that fedkeys ships."""
    shipped, own = _read(Path(__file__).with_name(RATES)).get(name, {}), _read(folder / RATES).get(name, {})
    if unknown := [arm for arm in own if shipped and arm not in shipped]:
        raise InputError(f"{folder / RATES}: {name} has no arm {unknown[0]!r}. Choose {', '.join(map(repr, shipped))}.")
    return shipped | own


def store_rates(name: str, folder: Path, rates: dict[str, float]) -> None:
    """Write an experiment's rates, beside those of others in the same folder."""
    text = json.dumps(_read(folder / RATES) | {name: rates}, indent=2) + "\n"
    with trying_to(f"write {folder / RATES}", RunError), replacing(folder / RATES) as unfinished:
        unfinished.write_text(text)


def _read(path: Path) -> _Rates:
    try:
        rates = msgspec.json.decode(read_text(path), type=_Rates, strict=False) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}. Delete it, to use the rates that fedkeys ships.") from error
    if unknown := [name for name in rates if name not in QUESTIONS]:
        raise InputError(f"{path}: there is no experiment {unknown[0]!r}. Choose {', '.join(QUESTIONS)}.")
    return rates


async def search_rate(runner: Runner, arm: Arm, trial: Trial, target: float | None, folder: Path) -> float:
    """Climb in factors of two, until a rate is better than both of its neighbours."""
    tried: dict[float, tuple[float, float]] = {}
    best = float(arm.settings.get(rate_setting(arm), _FIRST_GUESS[rate_setting(arm)]))
    while len(tried) < _MOST_TRIES and (untried := [r for r in (best, best / 2, best * 2) if r not in tried]):
        run = await run_arm(runner, arm, trial._replace(tuning=True), untried[0], folder)
        tried[untried[0]] = _badness(run, target)
        best = min(tried, key=lambda rate: (tried[rate], rate))
    return best


def _badness(run: Run, target: float | None) -> tuple[float, float]:
    if run.diverged:
        return math.inf, math.inf
    bits = run.late("personal_bits_per_char") or run.late("bits_per_char")  # of the model that phones would type on
    return (target and run.reaches(target)) or math.inf, bits or 0
