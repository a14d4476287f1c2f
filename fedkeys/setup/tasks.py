"""Running coroutines from programs, scripts and notebooks."""

import asyncio
import signal
import threading
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from fedkeys.setup.event_loop import new_event_loop

T = TypeVar("T")


async def alongside(main: Coroutine[Any, Any, T], *helpers: Coroutine[Any, Any, Any]) -> T:
    """Runs `main` with its helpers. The first to end, or to fail, ends the others."""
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
    """Ctrl-C and SIGTERM cancel `main`. BLAS gets one thread, since its results vary with their number."""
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
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)
                raise
    finally:
        loop.close()
