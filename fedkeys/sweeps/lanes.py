"""Where the runs of a sweep take place. A lane does one run after another, in this process or in one of its own."""

import asyncio
import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from fedkeys.broker.server.launch import NO_CTRL_C_ON_WINDOWS
from fedkeys.config import Config
from fedkeys.config.parts import Parts
from fedkeys.device_sim.workers.pools import Pool, open_pool
from fedkeys.errors import Diverged, InputError, RunError
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.observer import Callbacks
from fedkeys.recording.paths import CONFIG
from fedkeys.setup.tasks import run_to_end
from fedkeys.simulation.run import StopWhen, run_federation


@dataclass(frozen=True)
class PlannedRun:
    """A run to do, in the folder that its config names."""

    config: Config
    parts: Parts = field(default_factory=Parts)
    callbacks: Callbacks = field(default_factory=Callbacks)
    stop_when: StopWhen | None = None

    @property
    def folder(self) -> Path:
        assert self.config.out
        return Path(self.config.out)

    @property
    def is_only_settings(self) -> bool:
        """Tell whether another process could do it. Functions and texts are known only to this one."""
        return self == PlannedRun(self.config)


class LocalLane:
    """Does runs in this process. They share its workers, which start with the first."""

    def __init__(self, workers: int) -> None:
        self._workers, self._stack = workers, AsyncExitStack()
        self._pool: Pool | None = None

    async def do(self, run: PlannedRun) -> None:
        """Begin a run or resume it, and take it to its end. If it diverges, its folder says so."""
        config = replace(run.config, workers=run.config.workers or self._workers)
        needs_its_own = run.config.workers or run.parts.network or run.parts.on_phones
        if not (needs_its_own or self._pool):
            self._pool = await self._stack.enter_async_context(open_pool(self._workers))
        pool = None if needs_its_own else self._pool
        try:
            config = replace(config, resume=(run.folder / CONFIG).exists())
            summary = await run_federation(config, run.callbacks, run.parts, pool, run.stop_when)
        except Diverged as error:
            RunFolder(run.folder).keep_diverged(run.config, str(error))
        else:
            if summary.stopped == "interrupted":
                raise asyncio.CancelledError

    async def close(self) -> None:
        await self._stack.aclose()


class ProcessLane:
    """Does runs in a child process, so that their coordinators don't share one core.

    A line of JSON goes down for each run, and lines of news come back. The child stops when its input ends.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._child: subprocess.Popen[bytes] | None = None
        self._thread = ThreadPoolExecutor(1, "lane")  # on Windows, the event loop can't watch a pipe

    async def do(self, run: PlannedRun) -> None:
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        with suppress(OSError):  # the reading finds out that it has died
            child.stdin.write(msgspec.json.encode(run.config.given(), enc_hook=str) + b"\n")
            child.stdin.flush()
        while line := await asyncio.wrap_future(self._thread.submit(child.stdout.readline)):
            match msgspec.json.decode(line):
                case ["note", text]:
                    run.callbacks.note(text)
                case ["progress", share] if run.callbacks.on_progress:
                    run.callbacks.on_progress(share)
                case ["done", None]:
                    return
                case ["refused", message]:
                    raise InputError(message)
                case ["failed", message]:
                    raise RunError(message)
        await self.close()
        raise RunError("Its process was killed: is the machine out of memory?")

    async def close(self) -> None:
        child, self._child = self._child, None
        if child and child.stdin:
            with suppress(OSError):
                child.stdin.close()
            child.stdin = None
            await asyncio.wrap_future(self._thread.submit(child.communicate))

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._workers)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},  # it finds the modules that a script does
            process_group=0,  # Ctrl-C reaches it through its input
            creationflags=NO_CTRL_C_ON_WINDOWS,
        )


async def _serve(lane: LocalLane, news: BinaryIO) -> None:
    """Be the child of a ProcessLane."""
    requests: asyncio.Queue[bytes] = asyncio.Queue()
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def tell(kind: str, value: Any) -> None:
        with suppress(OSError):  # the parent has died, so the input is about to end too
            news.write(msgspec.json.encode((kind, value)) + b"\n")

    def read() -> None:
        for line in sys.stdin.buffer:
            loop.call_soon_threadsafe(requests.put_nowait, line)
        loop.call_soon_threadsafe(task.cancel)

    threading.Thread(target=read, daemon=True).start()
    callbacks = Callbacks(on_note=lambda text: tell("note", text), on_progress=lambda share: tell("progress", share))
    try:
        while request := await requests.get():
            try:
                await lane.do(PlannedRun(Config(**msgspec.json.decode(request)), callbacks=callbacks))
            except InputError as error:
                tell("refused", str(error))
            except RunError as error:
                tell("failed", str(error))
            except Exception as error:  # in a researcher's own module, most likely
                traceback.print_exc()
                tell("failed", repr(error))
            else:
                tell("done", None)
    finally:
        await lane.close()


if __name__ == "__main__":
    # Whatever a library prints must not end up among the news.
    private_output = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    with suppress(KeyboardInterrupt):
        run_to_end(_serve(LocalLane(int(sys.argv[1])), private_output))
    sys.stdout.flush()
    os._exit(0)
