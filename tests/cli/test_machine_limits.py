"""Commands on a machine that is short of something: room for files, an output, names in UTF-8, or bf16."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import FEDKEYS, NETWORK, PATIENCE, fedkeys, flags, metrics

from fedkeys import RunError
from fedkeys.config.file import read_config
from fedkeys.device_sim.workers import process_pool
from fedkeys.device_sim.workers.jobs import TypeJob

SMALL = {"corpus": "chat.csv", "rounds": 2, "workers": 1, "broker": "memory"}
CHAT = "person,text\n" + "".join(f"{name},hello number {n}\n" for name in "abc" for n in range(5))


@pytest.fixture(autouse=True)
def chat(own_folder):
    Path("chat.csv").write_text(CHAT)


def in_shell(line, *arguments):
    """Run fedkeys where `line` has "$@"."""
    command = ["sh", "-c", line, "sh", FEDKEYS, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def test_a_limit_on_file_sizes_is_named_and_not_waited_for():
    done = in_shell('ulimit -f 500; "$@"', "run", *flags(**SMALL))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "File too large" in done.stderr


def failure_of_two_jobs():
    """The second job comes after the first has failed."""

    async def submit():
        async with asyncio.timeout(PATIENCE), process_pool.WorkerPool(1) as pool:
            for _ in range(2):
                with pytest.raises(RunError) as failure:
                    await pool.submit(TypeJob("model", [], typing=False), b"")
            return str(failure.value)

    return asyncio.run(submit())


@pytest.mark.parametrize(
    ("worker", "cause"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", "died 3 times on one job. It was ended by a signal: Terminated"),
        ("sys.exit('No room.')", "died 3 times on one job. No room."),
        ("os.write(1, bytes([0, 0, 0, 1, 0])); sys.stdin.read()", "failed: DecodeError"),
    ],
)
def test_whatever_goes_wrong_with_a_worker_reaches_its_jobs(monkeypatch, worker, cause):
    script = f"import os, signal, sys; os.read(0, 4); {worker}"
    monkeypatch.setattr(process_pool, "_COMMAND", [sys.executable, "-c", script])
    assert cause in failure_of_two_jobs().replace("ValidationError", "DecodeError")


def test_a_worker_that_cannot_be_replaced_is_named(monkeypatch):
    Path("once").write_text('#!/bin/sh\nrm "$0"\n')
    Path("once").chmod(0o700)
    monkeypatch.setattr(process_pool, "_COMMAND", ["./once"])
    assert failure_of_two_jobs() == "Can't start a worker: No such file or directory."


@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-"])
def test_a_run_needs_no_output(closing):
    done = in_shell(f'"$@" {closing}', "run", *flags(**SMALL, **NETWORK, out="run"))
    assert (done.returncode, done.stderr, len(metrics("run"))) == (0, "", 2)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has /dev/full")
@pytest.mark.parametrize("command", [["corpus", "chat.csv"], ["--help"]])
def test_a_full_output_is_named(command):
    done = in_shell('"$@" >/dev/full', *command)
    assert (done.returncode, done.stderr) == (1, "Error: Can't write the output: No space left on device.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only names in Unicode")
def test_names_that_are_not_utf_8_train_resume_and_type():
    corpus, out = (Path(os.fsdecode(name)) for name in (b"caf\xe9 100%41.csv", b"r\xe9sultat"))
    corpus.write_text(CHAT)
    first = fedkeys("run", **SMALL | NETWORK | {"corpus": corpus, "out": out})
    assert (first.returncode, first.stderr) == (0, "")
    assert read_config(out / "config.toml").corpus == str(corpus.absolute())
    for done in (fedkeys("run", "--resume", out=out, rounds=3), fedkeys("suggest", out, "hel")):
        assert (done.returncode, done.stderr) == (0, "")
    assert "--text-column isn't valid UTF-8" in fedkeys("run", **SMALL, text_column=corpus).stderr


def test_torch_trains_in_bf16_on_a_cpu_with_only_avx2(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    done = fedkeys("run", **SMALL, **NETWORK, kernel="torch", train_precision="bf16", out="run")
    assert (done.returncode, done.stderr) == (0, "")
    assert "torch in bf16" in done.stdout
    first, second = (each["train_loss"] for each in metrics("run"))
    assert second < first
