"""A child process that answers through a pipe, on any event loop."""

import asyncio
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol


class Child(Protocol):
    async def exchange(self, notice: bytes) -> bytes:
        """A few bytes in, and as many out. Raises EOFError if the process has died."""

    async def stop(self) -> None: ...


async def start_child(command: Sequence[str], **options: Any) -> Child:
    """`options` are Popen's."""
    options |= {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    try:
        return _OnTheLoop(await asyncio.create_subprocess_exec(*command, **options))
    except NotImplementedError:  # on Windows, the loop that can watch paho's sockets can't watch pipes
        return _OnAThread(subprocess.Popen(command, bufsize=0, **options))


class _OnTheLoop:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    async def exchange(self, notice: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(notice)
        return await self._process.stdout.readexactly(len(notice))

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate(b"")


class _OnAThread:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._thread = ThreadPoolExecutor(1, "child")

    async def exchange(self, notice: bytes) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, notice)

    async def stop(self) -> None:
        with self._process:
            self._process.kill()
            self._thread.shutdown()

    def _exchange(self, notice: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.write(notice)
            if len(reply := self._process.stdout.read(len(notice))) == len(notice):
                return reply
        raise EOFError
