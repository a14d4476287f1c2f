"""Run many federations side by side, and never a finished one again."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from fedkeys.recording.folder import RunFolder
from fedkeys.sweeps.lanes import LocalLane, PlannedRun, ProcessLane

T = TypeVar("T")
Lane = LocalLane | ProcessLane


class Runner:
    """Gives each run a free lane, and adds up their progress."""

    def __init__(
        self, lanes: list[Lane], on_progress: Callable[[float], None], on_note: Callable[[str], None] | None = None
    ) -> None:
        """`on_progress` is told how many runs' worth are done, and `on_note` hears each different note once."""
        self._lanes, self._on_progress, self._on_note = lanes, on_progress, on_note
        self._free: asyncio.Queue[Lane] = asyncio.Queue()
        self._shares: dict[Path, float] = {}
        self._notes: set[str] = set()

    @classmethod
    def in_this_process(
        cls, cores: int, on_progress: Callable[[float], None], on_note: Callable[[str], None] | None = None
    ) -> Self:
        """Make a runner for runs that have functions of their own."""
        # A run waits for its worker half the time, so there are more of them than cores.
        return cls([LocalLane(1) for _ in range(cores + 1)], on_progress, on_note)

    async def __aenter__(self) -> Self:
        for lane in self._lanes:
            self._free.put_nowait(lane)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(lane.close() for lane in self._lanes))

    async def finish(self, run: PlannedRun) -> None:
        """Take a run to its end, from wherever it stands. Divergence is an end too, and no error."""
        if not RunFolder(run.folder).has_ended():
            callbacks = replace(run.callbacks, on_note=self._note, on_progress=partial(self.advance, run.folder))
            lane = await self._free.get()
            try:
                await lane.do(replace(run, callbacks=callbacks))
            finally:
                self._free.put_nowait(lane)
        self.advance(run.folder, 1)

    def advance(self, folder: Path, share: float) -> None:
        """Count this share of a run as done."""
        self._shares[folder] = max(min(share, 1), self._shares.get(folder, 0))
        self._on_progress(sum(self._shares.values()))

    def _note(self, text: str) -> None:
        if self._on_note and text not in self._notes:
            self._notes.add(text)
            self._on_note(text)


async def all_of(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Await all the work at once. The first failure ends the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
