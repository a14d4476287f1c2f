"""Run an arm as a sweep would, and search for its learning rate."""

import math
import re
import zlib
from dataclasses import replace
from pathlib import Path

from fedkeys.algorithms import TUNED
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.file import read_config
from fedkeys.errors import InputError
from fedkeys.experiments.fleets import Trial
from fedkeys.experiments.measures import Run, late, measured
from fedkeys.experiments.study import Arm, Study
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.paths import CONFIG
from fedkeys.sweeps.lanes import PlannedRun
from fedkeys.sweeps.runner import Runner

_FIRST_SERVER_RATE = 0.05
_MOST_TRIES = 8


async def run_arm(runner: Runner, study: Study, arm: Arm, trial: Trial, parent: Path) -> Run:
    """Take an arm's run to its end, from wherever it stands, and read it back."""
    # Other settings get another folder, so no run is ever replaced, or taken for another.
    checksum = zlib.crc32(repr(sorted(arm.settings.items())).encode())
    folder = parent / re.sub(r"[^\w.]+", "-", f"{arm.name} {checksum:08x} seed {trial.seed}")
    config = Config(**arm.settings, seed=trial.seed + arm.seed_offset, out=folder)
    parts = arm.phones(trial._replace(rounds=arm.settings["rounds"]))
    vary = parts.laid_over.local_work or (lambda _, work: work)
    # Everyone is scored outside the protocol, so the phones' own scores would only cost time.
    unscored = replace(parts.laid_over, local_work=lambda round, work: vary(round, work).replace(max_scored=1))
    parts = replace(parts, laid_over=unscored)

    def stop_when(record: RoundRecord) -> bool:
        progress = study.progress(record, trial.length)
        runner.advance(folder, progress)
        return progress >= 1

    await runner.finish(PlannedRun(config, parts, stop_when=stop_when))
    stored = RunFolder(folder)
    resolved = read_config(folder / CONFIG) if (folder / CONFIG).exists() else config
    rate = getattr(resolved, rate_setting(arm))
    run = Run(arm.name, trial, rate, folder, stored.read_records(), bool(stored.read_divergence()), twins={})
    if not (run.diverged or run.scored):
        raise InputError(f"{folder} has lost its scores. Delete it, to run it again.")
    return run


def rate_setting(arm: Arm) -> str:
    """Name the rate to search for. Where the server normalises its step, its own rate is the one that matters."""
    return "server_lr" if arm.settings.get("algorithm") in TUNED else "client_lr"


def at_rate(arm: Arm, rate: float) -> Arm:
    return arm._replace(settings={**arm.settings, rate_setting(arm): rate})


async def search_rate(runner: Runner, study: Study, arm: Arm, trial: Trial, parent: Path) -> float:
    """Climb in factors of two on the tuning slice, until a rate is better than both of its neighbours."""
    badness: dict[float, tuple[float, ...]] = {}
    best = float(arm.settings.get(rate_setting(arm), _FIRST_SERVER_RATE))
    for _ in range(_MOST_TRIES):
        untried = [rate for rate in (best, best / 2, best * 2) if rate not in badness]
        if not untried:
            break
        run = await run_arm(runner, study, at_rate(arm, untried[0]), trial._replace(tuning=True), parent)
        # A phone types on its own model, if it has one.
        measures = filter(None, [study.search_by, late("personal_bits_per_char"), late("bits_per_char")])
        badness[untried[0]] = tuple(measured(measure, run) or math.inf for measure in measures)
        best = min(badness, key=lambda rate: (badness[rate], rate))
    return best
