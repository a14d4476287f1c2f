"""Run coroutines from programs, scripts and notebooks, on an event loop that can watch any number of sockets."""

import asyncio
import selectors
import signal
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from selectors import SelectorKey, SelectSelector
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

# On Windows, select() takes 512 sockets, and Ctrl-C doesn't interrupt it.
_SOCKETS_AT_ONCE = 500
_LONGEST_WAIT = 0.1
_POLL_SECONDS = 0.001


def new_event_loop() -> asyncio.AbstractEventLoop:
    """Make a selector loop. Windows' default loop can't watch a socket that paho reads."""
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


T = TypeVar("T")


async def alongside(main: Coroutine[Any, Any, T], *helpers: Coroutine[Any, Any, Any]) -> T:
    """Run `main` with its helpers. Unlike in a TaskGroup, the first to end ends the others."""
    tasks = [asyncio.create_task(each) for each in (main, *helpers)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        result: T = next(task for task in tasks if task in done).result()
        return result
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def run_to_end(main: Coroutine[Any, Any, T]) -> T:
    """Run `main`, which Ctrl-C and SIGTERM cancel. BLAS gets one thread, since results vary with their number."""
    with threadpool_limits(1):
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return _in_a_thread(main)
        try:
            with asyncio.Runner(loop_factory=new_event_loop) as runner:
                return runner.run(_until_terminated(main))
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None


async def _until_terminated(main: Coroutine[Any, Any, T]) -> T:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    in_charge = threading.current_thread() is threading.main_thread()
    if not (task and in_charge and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL):
        return await main
    signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(task.cancel))
    try:
        return await main
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _in_a_thread(main: Coroutine[Any, Any, T]) -> T:
    """A notebook's own loop is already running in this thread."""
    loop = new_event_loop()
    task = loop.create_task(main)
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
