"""Real fedkeys processes, which are all ended when their test is."""

import atexit
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

FEDKEYS = str(Path(sys.executable).with_name("fedkeys"))
PATIENCE = 120
NETWORK = {"embedding": 4, "hidden": 8}
PHONES = {"corpus": "shakespeare", "devices": 14, "workers": 1}
TINY = NETWORK | PHONES


def flags(**settings):
    return [part for name, value in settings.items() for part in ("--" + name.replace("_", "-"), str(value))]


def fedkeys(*arguments, stdin="", **settings):
    command = [FEDKEYS, *map(str, arguments), *flags(**settings)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE, check=False)


def wait_until(condition, explain=lambda: "it never happened"):
    give_up = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < give_up, explain()
        time.sleep(0.02)
    return result


def free_port():
    """One that stays free. The system hands out no port this low, and other tests skip those whose UDP twin is held."""
    for port in range(20_000, 32_000):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            twin.close()
        else:
            atexit.register(twin.close)
            return port
    raise AssertionError("no port is free")


def metrics(folder):
    path = Path(folder, "metrics.jsonl")
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def all_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(gone, processes))


class Program(subprocess.Popen):
    def __init__(self, command, log):
        self.log = log
        with log.open("wb") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)

    @property
    def output(self):
        return self.log.read_text(errors="replace")  # it may be in the middle of a character

    def says(self, text):
        wait_until(lambda: self.poll() is not None or text in self.output, lambda: self.output)
        assert text in self.output, self.output
        return self

    def reaches(self, round):
        """Or any later round, since a resume may start beyond it."""

        def reached():
            return any(int(number) >= round for number in re.findall(r"^round (\d+):", self.output, re.M))

        wait_until(lambda: self.poll() is not None or reached(), lambda: self.output)
        assert reached(), self.output
        return self

    def children(self, named=""):
        found = []
        for child in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] if named in str(child.cmdline()) else []
        return found

    def ends_with(self, code):
        wait_until(lambda: self.poll() is not None, lambda: self.output)
        assert self.returncode == code, self.output
        assert "Traceback" not in self.output, self.output

    def die(self):
        self.kill()
        self.wait()


class Programs:
    def __init__(self, folder):
        self._folder, self._started = folder, []

    def start(self, *command):
        self._started.append(Program(list(map(str, command)), self._folder / f"program-{len(self._started)}.log"))
        return self._started[-1]

    def fedkeys(self, *arguments, **settings):
        return self.start(FEDKEYS, *arguments, *flags(**settings))

    def frozen_after(self, round, *arguments, **settings):
        """Start fedkeys, and return once it has stopped itself after that round. SIGCONT lets it go on."""
        script = Path(__file__).with_name("stop_at_round.py")
        program = self.start(sys.executable, "-P", script, round, *arguments, *flags(**settings))
        status = psutil.Process(program.pid).status
        wait_until(lambda: program.poll() is not None or status() == psutil.STATUS_STOPPED, lambda: program.output)
        assert program.poll() is None, program.output
        return program

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in self._started:
            program.die()
