"""The fallbacks for other systems, tried by taking features away from this one."""

import asyncio
import os
import resource
import select
import selectors
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.processes import FEDKEYS, PATIENCE, TINY, all_gone, fedkeys, flags, summary

from fedkeys.broker.protocol.errors import BrokerRefused
from fedkeys.broker.server.launch import allow_connections
from fedkeys.device_sim.training.compiler import NoKernel, compiled_kernel
from fedkeys.setup.tasks import run_to_end
from fedkeys.view.formats import command

BARE_SYSTEM = Path(__file__).parents[1] / "support" / "bare_system"


def test_a_bare_system_trains_the_same_model_through_a_killed_worker(programs, monkeypatch):
    usual = programs.fedkeys("run", **TINY, rounds=30, out="usual")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(BARE_SYSTEM), *filter(None, [os.getenv("PYTHONPATH")])]))
    bare = programs.frozen_after(1, "run", **TINY, rounds=30, out="bare")
    children = bare.children()
    [worker] = bare.children("device_sim.worker")
    worker.kill()
    bare.send_signal(signal.SIGCONT)
    bare.ends_with(0)
    usual.ends_with(0)
    assert summary("bare")["weights_sha256"] == summary("usual")["weights_sha256"]
    assert all_gone(children)


def test_the_loop_watches_more_sockets_than_windows_select_takes(monkeypatch):
    def select_of_windows(_selector, readers, writers, _errors, timeout):
        if max(len(readers), len(writers)) > 512:
            raise ValueError("too many file descriptors in select()")
        return select.select(readers, writers, [], timeout)

    async def hear_each(pairs):
        loop, heard = asyncio.get_running_loop(), asyncio.Queue()
        for end in (end for pair in pairs for end in pair):
            loop.add_reader(end, lambda end=end: heard.put_nowait(end.recv(8)))
        for number in (0, len(pairs) - 1):
            loop.call_later(0.01, pairs[number][0].send, b"%d" % number)
        async with asyncio.timeout(PATIENCE):
            return {await heard.get(), await heard.get()}

    monkeypatch.setattr(selectors, "DefaultSelector", selectors.SelectSelector)
    monkeypatch.setattr(selectors.SelectSelector, "_select", select_of_windows)
    allow_connections(600)
    with ExitStack() as stack:
        pairs = [list(map(stack.enter_context, socket.socketpair())) for _ in range(300)]
        assert run_to_end(hear_each(pairs)) == {b"0", b"299"}


def test_a_run_raises_a_low_limit_on_open_files():
    run = [FEDKEYS, "run", *flags(**TINY | {"devices": 100}, availability="always", cohort=2, rounds=1)]
    done = subprocess.run(["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", *run], capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("hard", [resource.RLIM_INFINITY, 1 << 20])
def test_macos_grants_fewer_files_than_its_hard_limit(hard, monkeypatch):
    def setrlimit(_, wanted):
        if wanted[0] > 24_576:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    limits = [256, hard]
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    monkeypatch.setattr(resource, "setrlimit", setrlimit)
    allow_connections(None)
    assert limits == [10_240, hard]
    with pytest.raises(BrokerRefused, match=r"the system allows fewer.*ulimit -n 30128"):
        allow_connections(30_000)


@pytest.mark.parametrize(
    ("cc", "reason"),
    [("'cc", "CC isn't a command"), ("false", "false failed"), (r"./my tools\cc", "can't be loaded")],
)
def test_a_compiler_that_is_no_use_is_no_kernel(cc, reason, monkeypatch, tmp_path):
    foreign = Path(r"my tools\cc")
    foreign.write_text('#!/bin/sh\nwhile [ $# -gt 0 ]; do [ "$1" = -o ] && echo "for another CPU" >"$2"; shift; done\n')
    foreign.chmod(0o700)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", cc)
    with pytest.raises(NoKernel, match=reason):
        compiled_kernel.__wrapped__("fp32")


def test_pipes_carry_utf_8_whatever_the_locale(monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    Path("chat.csv").write_text("person,text\nЯна,привет\nAnn,hello\n", encoding="utf-8")
    assert "Яна" in fedkeys("corpus", "chat.csv").stdout


def test_suggested_commands_are_quoted_for_windows_whose_launcher_hides_its_exe(monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "which", lambda _: str(tmp_path / "fedkeys.exe"))
    Path("fedkeys.exe").touch()
    monkeypatch.setattr(sys, "argv", [str(tmp_path / "fedkeys")])
    monkeypatch.setattr(sys, "platform", "win32")
    assert command("type", r"runs\first", r"my runs\second") == r'fedkeys type runs\first "my runs\second"'
