"""A program in a pseudo-terminal, and what its screen shows."""

from contextlib import suppress

import pexpect
import pyte
from support.processes import FEDKEYS, flags, wait_until


class Screen:
    def __init__(self, *arguments, **settings):
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)
        command = ["TERM=xterm", FEDKEYS, *map(str, arguments), *flags(**settings)]
        self.program = pexpect.spawn("env", command, dimensions=(24, 80))
        self.program.delaybeforesend = None

    @property
    def lines(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            self._stream.feed(self.program.read_nonblocking(1 << 16, timeout=0.02))
        return [line.rstrip() for line in self._screen.display]

    @property
    def text(self):
        return "\n".join(self.lines) + "\n"

    def shows(self, *parts):
        def found():
            text = self.text
            return text if all(part in text for part in parts) else None

        return wait_until(found, lambda: f"{parts} not in\n{self.text}")

    def type(self, keys):
        self.program.send(keys.encode())
        return self

    def leave(self):
        self.type("\x01\x0b\x04")
        wait_until(lambda: self.text and not self.program.isalive(), lambda: self.text)
        assert self.program.exitstatus == 0, self.text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.program.close(force=True)
