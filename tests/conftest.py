import os
import shutil
import signal
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.processes import Programs
from support.small_model import train_small_model

from fedkeys.broker.server.launch import embedded_broker, find_mosquitto
from fedkeys.corpora.corpora import BUILT_IN

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
BUILT_IN["shakespeare"] = cache(BUILT_IN["shakespeare"])  # reading it takes longer than most runs here
# A shell starts background jobs deaf to Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Before HOME moves, so that the native kernel is compiled once and not for every test.
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test sees another's runs, or the profile of whoever runs the tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FEDKEYS_NAMES_FLAGS", "")  # or a command that ran in this process would leave it set
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture(autouse=True)
def denormals_back():
    """Training with torch flushes them in its thread, which is a worker's everywhere but in a test."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture
def programs(tmp_path):
    with Programs(tmp_path) as started:
        yield started


def skip_unless_in_ci(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, and CI must not skip its tests")
    pytest.skip(reason)


@pytest.fixture
def mosquitto():
    return find_mosquitto() or skip_unless_in_ci("Mosquitto isn't installed")


@pytest.fixture(scope="session")
def compiler():
    """Only a missing one is excused: one that fails on the kernel is a finding."""
    return any(map(shutil.which, ("cc", "gcc", "clang"))) or skip_unless_in_ci("No C compiler is installed")


@pytest.fixture(scope="module")
def browser():
    from support.browser import chromium, find_chromium

    if not find_chromium():
        skip_unless_in_ci("Chromium isn't installed")
    with chromium() as started:
        yield started


@pytest.fixture
def broker():
    """Open to anyone, so that a test can listen in, or put a proxy before it."""
    with embedded_broker(for_anyone=True) as running:
        yield running.address


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A folder with a small model that knows a few sentences well."""
    return train_small_model(tmp_path_factory.mktemp("small"))
