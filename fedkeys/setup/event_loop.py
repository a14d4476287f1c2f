"""An event loop that can watch any number of sockets, on any system."""

import asyncio
import selectors
import time
from selectors import SelectorKey, SelectSelector

# On Windows, select() takes 512 sockets, and Ctrl-C doesn't interrupt it.
_SOCKETS_AT_ONCE = 500
_LONGEST_WAIT = 0.1
_POLL_SECONDS = 0.001


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Never Windows' default loop, which can't watch a socket that paho reads."""
    only_select = issubclass(selectors.DefaultSelector, SelectSelector)
    return asyncio.SelectorEventLoop(_InBatches() if only_select else None)


class _InBatches(SelectSelector):
    def select(self, timeout: float | None = None) -> list[tuple[SelectorKey, int]]:
        timeout = _LONGEST_WAIT if timeout is None else min(timeout, _LONGEST_WAIT)
        if len(self.get_map()) <= _SOCKETS_AT_ONCE:
            return super().select(timeout)
        keys, ready = list(self.get_map().values()), []
        for start in range(0, len(keys), _SOCKETS_AT_ONCE):
            with SelectSelector() as batch:
                for key in keys[start : start + _SOCKETS_AT_ONCE]:
                    batch.register(key.fileobj, key.events, key.data)
                ready += batch.select(0)
        if not ready and timeout > 0:
            time.sleep(min(timeout, _POLL_SECONDS))
        return ready
