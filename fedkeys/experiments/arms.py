"""Runs arms side by side, and never the same run twice."""

import asyncio
import re
import shutil
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import msgspec

from fedkeys.broker.protocol.progress import Count, RoundRecord
from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.device_sim.workers.process_pool import WorkerPool
from fedkeys.errors import Diverged, InputError
from fedkeys.experiments.study import Arm, Run, Trial
from fedkeys.models.scores import Score
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import METRICS
from fedkeys.simulation.run import run_federation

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
    "workers": 1,
}
NETWORK = f"an LSTM of {_SMALL['hidden']} units"
_DONE = "arm.json"


class _Notes(msgspec.Struct):
    """What a run's own files lack. Written last, so it also says that the run is complete."""

    rounds: Count
    halves: dict[int, tuple[float, float]]
    diverged: bool


class _NoteTaker(Observer):
    def __init__(self, on_round: Callable[[RoundRecord], None]) -> None:
        self.notes, self._on_round = _Notes(0, {}, diverged=False), on_round

    def scored(self, round: int, scores: list[Score]) -> None:
        first, second = (sum(half, Score()) for half in (scores[: len(scores) // 2], scores[len(scores) // 2 :]))
        self.notes.halves[round] = (first.bits_per_char or 0, second.bits_per_char or 0)

    def round_closed(self, record: RoundRecord) -> None:
        self.notes.rounds = record.round
        self._on_round(record)


class ArmRunner:
    def __init__(self, folder: Path, cores: int, on_progress: Callable[[float], None]) -> None:
        """`on_progress` is told how many runs' worth are done."""
        self._folder, self._on_progress = folder, on_progress
        # A run waits for its worker half the time, so there are more of them than cores.
        self._pools = [WorkerPool(1) for _ in range(cores + 1)]
        self._free: asyncio.Queue[WorkerPool] = asyncio.Queue()
        self._shares: dict[Path, float] = {}
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        for pool in self._pools:
            self._free.put_nowait(await self._stack.enter_async_context(pool))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def run(self, arm: Arm, trial: Trial, rate: float, group: str) -> Run:
        label = re.sub(r"[^\w.]+", "-", f"{arm.name} rate {rate:g} seed {trial.seed}")
        folder = self._folder / group / label
        notes = _notes_of_complete_run(folder)
        if notes is None:
            pool = await self._free.get()
            try:
                notes = await self._run_afresh(arm, trial, rate, folder, pool)
            finally:
                self._free.put_nowait(pool)
        self._advance(folder, 1)
        try:
            records = RunFolder(folder).read_records(notes.rounds)
        except InputError as error:
            raise InputError(f"{error} Delete {folder}, to run it again.") from error
        return Run(trial, rate, folder, records, notes.halves, notes.diverged)

    async def _run_afresh(self, arm: Arm, trial: Trial, rate: float, folder: Path, pool: WorkerPool) -> _Notes:
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted attempt left: it takes seconds to do again
        own: dict[str, Any] = {"seed": trial.seed + arm.seed_offset, "tuning": trial.tuning, "out": folder}
        own[rate_setting(arm)] = rate
        config = with_defaults(Config(**_SMALL | dict(arm.settings) | own))
        rounds = config.given()["rounds"]
        taker = _NoteTaker(lambda record: self._advance(folder, max(arm.progress(record), record.round / rounds)))
        # Everyone is scored outside the protocol.
        parts = replace(arm.phones(trial), local_work=lambda _, work: work.replace(max_scored=1))
        try:
            summary = await run_federation(config, taker, parts, pool, lambda record: arm.progress(record) >= 1)
            if summary.stopped == "interrupted":
                raise asyncio.CancelledError
        except Diverged:
            taker.notes.diverged = True
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _DONE).write_bytes(msgspec.json.encode(taker.notes))
        return taker.notes

    def _advance(self, folder: Path, share: float) -> None:
        self._shares[folder] = min(share, 1)
        self._on_progress(sum(self._shares.values()))


def _notes_of_complete_run(folder: Path) -> _Notes | None:
    try:
        notes = msgspec.json.decode((folder / _DONE).read_bytes(), type=_Notes)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return notes if notes.diverged or (notes.rounds in notes.halves and (folder / METRICS).exists()) else None


def rate_setting(arm: Arm) -> str:
    """Name the rate to search for. Where the server normalises its step, its own rate is the one that matters."""
    return "server_lr" if arm.settings.get("algorithm") == "tuned" else "client_lr"
