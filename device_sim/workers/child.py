"""A child process and the way to it: weights cross shared memory, and the pipe carries only their length."""

import asyncio
import mmap
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol, Self


class SharedBuffer:
    """Holds one message at a time in memory that a pool shares with one worker. The two take turns."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file = Path(path).open("r+b", buffering=0)  # noqa: SIM115
        self._memory: mmap.mmap | None = None

    @classmethod
    def create(cls) -> Self:
        if sys.platform == "linux" and hasattr(os, "memfd_create"):  # leaves nothing behind, even after a kill
            # A sandbox may refuse the call, or have no /proc.
            with suppress(OSError), os.fdopen(os.memfd_create("fedkeys"), "rb") as memory:
                descriptors = f"/proc/{Path('/proc/self').readlink()}/fd"
                buffer = cls(f"{descriptors}/{memory.fileno()}")
                buffer.path = f"{descriptors}/{buffer._file.fileno()}"
                return buffer
        with tempfile.NamedTemporaryFile(prefix="fedkeys-", delete=False) as file:
            return cls(file.name)

    def put(self, message: bytes) -> bytes:
        """Write a message, and return the notice to send through the pipe."""
        self._mapped(len(message))[: len(message)] = message
        return len(message).to_bytes(4)

    def take(self, notice: bytes) -> memoryview:
        length = int.from_bytes(notice)
        return memoryview(self._mapped(length))[:length]

    def close(self) -> None:
        self._memory = None
        self._file.close()
        if not self.path.startswith("/proc/"):
            with suppress(OSError):
                Path(self.path).unlink()

    def _mapped(self, length: int) -> mmap.mmap:
        if self._memory is None or len(self._memory) < length:
            if self._file.seek(0, os.SEEK_END) < length:
                # Real bytes, not a hole: on a full disk, a write to a mapped hole kills the process.
                while (missing := 2 * length - self._file.tell()) > 0:
                    self._file.write(bytes(missing))
            self._memory = mmap.mmap(self._file.fileno(), 0)
        return self._memory


class Child(Protocol):
    async def exchange(self, notice: bytes) -> bytes:
        """Send a few bytes, and read as many. Raise EOFError if the process has died."""

    async def stop(self) -> int | None:
        """End the process, and give its exit status."""


async def start_child(command: Sequence[str], **options: Any) -> Child:
    """Start a process with pipes. `options` are Popen's."""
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
        try:
            return await self._process.stdout.readexactly(len(notice))
        except EOFError:
            with suppress(TimeoutError):  # a kill now could hide the status with which it is ending
                await asyncio.wait_for(self._process.wait(), 5)
            raise

    async def stop(self) -> int | None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate(b"")
        return self._process.returncode


class _OnAThread:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._thread = ThreadPoolExecutor(1, "child")

    async def exchange(self, notice: bytes) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._exchange, notice)

    async def stop(self) -> int | None:
        with self._process:
            self._process.kill()
            self._thread.shutdown()
        return self._process.returncode

    def _exchange(self, notice: bytes) -> bytes:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):
            self._process.stdin.write(notice)
            if len(reply := self._process.stdout.read(len(notice))) == len(notice):
                return reply
        raise EOFError
