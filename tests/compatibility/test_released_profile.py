"""A profile that the first release made, which every later one must open whole. Never make it again.

It learned LINES six times over, was fine-tuned on `profile-base.onnx`, and had first forgotten "goodness".
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.processes import fedkeys

from fedkeys import InputError, Keyboard
from fedkeys.keyboard.profile import Profile

RELEASED = Path(__file__).parents[1] / "released" / "1"
LINES = ["feed Zorblax before the ferry leaves", "the ferry smells of marzipan", "grüße aus Quillhaven"]


@pytest.fixture
def profile(tmp_path):
    return shutil.copytree(RELEASED / "profile", tmp_path / "profile")


def mark_as_newer(profile):
    with closing(sqlite3.connect(profile / "profile.sqlite")) as database:
        database.execute("PRAGMA user_version = 1000")


def state(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode) for path in folder.iterdir()}


def test_its_lines_words_and_phrases_are_there(small_run, profile):
    keyboard = Keyboard.load(small_run, profile)
    assert [keyboard.suggest(text)[0] for text in ("ask Zo", "grü")] == ["Zorblax", "grüße"]
    assert "marzipan" in keyboard.suggest("it smells of ")
    keyboard.learn("one more")
    assert Profile(profile).messages() == [*LINES * 6, "one more"]


def test_its_forgotten_word_is_withheld_and_never_learned(small_run, profile):
    assert "goodness" in Keyboard.load(small_run).suggest("thank g")
    keyboard = Keyboard.load(small_run, profile)
    keyboard.learn("goodness", "goodness")
    assert "goodness" not in keyboard.suggest("thank g")


def test_it_takes_switches_and_emoji(small_run, profile):
    keyboard = Keyboard.load(small_run, profile)
    assert keyboard.profile.switches() == {}
    keyboard.profile.switch("incognito", True)
    keyboard.learn("the ferry ⛴️")
    assert (Profile(profile).switches(), keyboard.emoji("ferry")) == ({"incognito": True}, ["⛴️"])


def test_its_fine_tuned_network_is_used(profile):
    base = RELEASED / "profile-base.onnx"
    shared, own = (dict(Keyboard.load(base, each).next_chars("the f", 100)) for each in (None, profile))
    assert own["e"] > 1.05 * shared["e"]


def test_a_newer_profile_is_refused_and_left_untouched(small_run, profile):
    mark_as_newer(profile)
    before = state(profile)
    done = fedkeys("type", small_run, profile=profile, stdin="Zo\n")
    assert (done.returncode, done.stdout) == (2, "")
    assert "made by a newer fedkeys" in done.stderr
    assert state(profile) == before


def test_a_profile_that_is_upgraded_while_it_is_open_is_refused_too(small_run, profile):
    keyboard = Keyboard.load(small_run, profile)
    mark_as_newer(profile)
    before = state(profile)
    for use in (keyboard.learn, keyboard.forget, keyboard.suggest, keyboard.suggest):
        with pytest.raises(InputError, match="made by a newer fedkeys"):
            use("ferry")
    assert state(profile) == before
