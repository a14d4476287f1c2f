"""Memory that a pool shares with one worker. Weights cross it, and their pipe carries only a length."""

import mmap
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self


class Mailbox:
    """The two ends take turns, so one message is in it at a time."""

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
                mailbox = cls(f"{descriptors}/{memory.fileno()}")
                mailbox.path = f"{descriptors}/{mailbox._file.fileno()}"
                return mailbox
        with tempfile.NamedTemporaryFile(prefix="fedkeys-", delete=False) as file:
            return cls(file.name)

    def put(self, message: bytes) -> bytes:
        """Returns the notice to send through the pipe."""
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
            if os.fstat(self._file.fileno()).st_size < length:
                self._file.seek(2 * length)
                self._file.write(b"\0")
            self._memory = mmap.mmap(self._file.fileno(), 0)
        return self._memory
