"""A run touches only its own files, keeps them from other users, and stays as it is once it has finished."""

import os
import stat
from pathlib import Path

import pytest
from support.processes import NETWORK, TINY, fedkeys, summary

from fedkeys import Config, InputError, simulate
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.files import replacing

SMALL = NETWORK | {"corpus": "chat.csv", "rounds": 3, "workers": 1, "broker": "memory"}
CHAT = "person,text\n" + "".join(f"p{who},hello number {n} from {who}\n" for who in range(6) for n in range(15))


@pytest.fixture(autouse=True)
def chat(own_folder):
    Path("chat.csv").write_text(CHAT)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize(
    "name", ["states/texas.csv", "phones.csv", "checkpoints/notes.txt", "model.safetensors", "config.toml", "noise.key"]
)
def test_a_file_with_a_name_that_a_run_writes_is_named_and_left_alone(name):
    Path("o", name).parent.mkdir(parents=True, exist_ok=True)
    Path("o", name).write_text("x")
    with pytest.raises(InputError, match=f"o/{Path(name).parts[0]} is in the way"):
        simulate(Config(**SMALL, dp_epsilon=8, out="o"))
    assert contents("o") == {Path("o", name): b"x"}


def test_a_corpus_in_the_runs_folder_is_never_overwritten():
    Path("phones.csv").write_text(CHAT)
    refused = fedkeys("run", **SMALL | {"corpus": "phones.csv"}, out=".")
    assert (refused.returncode, "phones.csv is in the way" in refused.stderr) == (2, True)
    assert Path("phones.csv").read_text() == CHAT


def test_a_file_put_among_the_states_outlasts_the_end_of_a_private_run():
    def put(_):
        Path("o/states/texas.csv").write_text("x")

    simulate(Config(**SMALL, algorithm="ditto", dp_epsilon=8, out="o"), on_round=put)
    assert contents("o/states") == {Path("o/states/texas.csv"): b"x"}


def test_resuming_a_finished_private_run_changes_nothing():
    ended = simulate(Config(**SMALL, algorithm="ditto", dp_epsilon=8, out="run"))
    before = contents("run")
    assert simulate(Config(out="run", resume=True)) == ended
    assert ended.personal_accuracy
    assert contents("run") == before


def test_a_truncated_state_sends_a_resume_back_to_the_older_checkpoint(monkeypatch):
    monkeypatch.setattr("fedkeys.simulation.run._SAVE_EVERY_SECONDS", 0)
    scaffold = SMALL | {"algorithm": "scaffold", "rounds": 5}
    whole = simulate(Config(**scaffold))
    simulate(Config(**scaffold, out="run"), stop_when=lambda record: record.round == 3)
    newest = max(Path("run/states").iterdir(), key=lambda path: int(path.suffixes[0][1:]))
    newest.write_bytes(newest.read_bytes()[:50])
    done = fedkeys("run", "--resume", out="run")
    assert f"{newest} is damaged. Falling back" in done.stdout
    assert summary("run")["weights_sha256"] == whole.weights_sha256


def test_a_fleet_that_restarts_takes_a_truncated_state_for_none():
    simulate(Config(**SMALL, algorithm="scaffold", out="run"))
    cut, whole, *_ = sorted(Path("run/states").iterdir())
    cut.write_bytes(cut.read_bytes()[:50])
    states = PhoneStates(Path("run/states"))
    read = [states.read(phone, int(number)) for phone, number, _ in (path.name.split(".") for path in (cut, whole))]
    assert read == [b"", whole.read_bytes()]


def test_a_replaced_file_reaches_the_disk_and_then_its_folder_does(monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append((os.fstat(file), Path("a").exists())), fsync(file)))
    with replacing(Path("a")) as unfinished:
        unfinished.write_text("new")
    assert [(stat.S_ISDIR(status.st_mode), replaced) for status, replaced in synced] == [(False, False), (True, True)]


def test_only_its_owner_can_open_a_run_on_peoples_own_text():
    own, public = (simulate(Config(**settings)).folder for settings in (SMALL, SMALL | TINY | {"rounds": 1}))
    assert stat.S_IMODE(own.stat().st_mode) == 0o700
    assert public.stat().st_mode & 0o055 == 0o055
    Path().chmod(0o755)
    simulate(Config(**SMALL, out="."))  # a folder with other things in it stays as open as it was
    assert {stat.S_IMODE(Path(name).stat().st_mode) for name in ("model.safetensors", "keyboard.onnx")} == {0o600}
    assert stat.S_IMODE(Path().stat().st_mode) == 0o755
