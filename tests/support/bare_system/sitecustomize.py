"""On PYTHONPATH, this takes from every Python process what macOS or Windows lacks."""

import os
import select

for name in ("fork", "forkpty", "geteuid", "killpg", "nice", "pidfd_open", "sched_getaffinity"):
    vars(os).pop(name, None)
for name in ("epoll", "kqueue", "poll"):
    vars(select).pop(name, None)

import asyncio  # noqa: E402 (it looks for those as it loads)


def unavailable(*_, **__):
    raise NotImplementedError


class LikeProactor(asyncio.SelectorEventLoop):
    add_reader = add_writer = unavailable


asyncio.new_event_loop = asyncio.events.new_event_loop = LikeProactor
asyncio.SelectorEventLoop._make_subprocess_transport = asyncio.SelectorEventLoop.add_signal_handler = unavailable
