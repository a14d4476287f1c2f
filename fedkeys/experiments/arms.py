"""An arm as a run of a sweep: its settings, its folder, and what is read back from there."""

import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from fedkeys.broker.protocol.progress import Count, RoundRecord
from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.errors import InputError
from fedkeys.experiments.study import Arm, Run, Trial
from fedkeys.models.scores import Score
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.observer import Callbacks
from fedkeys.recording.paths import GIVEN, METRICS
from fedkeys.sweeps.grid import deciding_settings
from fedkeys.sweeps.lanes import PlannedRun
from fedkeys.sweeps.runner import Runner

_SMALL: dict[str, Any] = {
    "algorithm": "fedavg",
    "embedding": 16,
    "hidden": 48,
    "window": 40,
    "availability": "always",
    "dropout_rate": 0,
    "over_select": 1,
    "close": "all",
    "pause": 0,
    "broker": "memory",
}
NETWORK = f"an LSTM of {_SMALL['hidden']} units"
_DONE = "arm.json"


class _Notes(msgspec.Struct):
    """What a run's own files lack. Written last, so it also says that the run is complete."""

    rounds: Count
    halves: dict[int, tuple[float, float]]
    diverged: bool


async def run_arm(runner: Runner, arm: Arm, trial: Trial, rate: float, parent: Path) -> Run:
    """Run an arm in a folder of its own beneath `parent`, unless that run is there already."""
    folder = parent / re.sub(r"[^\w.]+", "-", f"{arm.name} rate {rate:g} seed {trial.seed}")
    own: dict[str, Any] = {"seed": trial.seed + arm.seed_offset, "tuning": trial.tuning, "out": folder}
    own[rate_setting(arm)] = rate
    config = with_defaults(Config(**_SMALL | dict(arm.settings) | own))
    config = replace(config, workers=None)  # the runner's
    notes = _notes_of_complete_run(folder, config) or await _run_afresh(runner, arm, trial, config, folder)
    runner.advance(folder, 1)
    try:
        records = RunFolder(folder).read_records(notes.rounds)
    except InputError as error:
        raise InputError(f"{error} Delete {folder}, to run it again.") from error
    return Run(trial, rate, folder, records, notes.halves, notes.diverged)


def rate_setting(arm: Arm) -> str:
    """Name the rate to search for. Where the server normalises its step, its own rate is the one that matters."""
    return "server_lr" if arm.settings.get("algorithm") == "tuned" else "client_lr"


async def _run_afresh(runner: Runner, arm: Arm, trial: Trial, config: Config, folder: Path) -> _Notes:
    shutil.rmtree(folder, ignore_errors=True)  # what an interrupted attempt left: it takes seconds to do again
    notes = _Notes(0, {}, diverged=False)

    def on_round(record: RoundRecord) -> None:
        notes.rounds = record.round
        runner.advance(folder, arm.progress(record))

    def on_scores(round: int, scores: list[Score]) -> None:
        first, second = (sum(half, Score()) for half in (scores[: len(scores) // 2], scores[len(scores) // 2 :]))
        notes.halves[round] = (first.bits_per_char or 0, second.bits_per_char or 0)

    parts = arm.phones(trial)
    vary = parts.local_work or (lambda _, work: work)
    # Everyone is scored outside the protocol.
    parts = replace(parts, local_work=lambda round, work: vary(round, work).replace(max_scored=1))
    callbacks = Callbacks(on_round=on_round, on_scores=on_scores)
    await runner.finish(PlannedRun(config, parts, callbacks, lambda record: arm.progress(record) >= 1))
    notes.diverged = RunFolder(folder).read_divergence() is not None
    (folder / _DONE).write_bytes(msgspec.json.encode(notes))
    return notes


def _notes_of_complete_run(folder: Path, config: Config) -> _Notes | None:
    try:
        notes = msgspec.json.decode((folder / _DONE).read_bytes(), type=_Notes)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    given = RunFolder(folder).read_given() if (folder / GIVEN).exists() else None
    if given and deciding_settings(given) != deciding_settings(config):
        return None
    return notes if notes.diverged or (notes.rounds in notes.halves and (folder / METRICS).exists()) else None
