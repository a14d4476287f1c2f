"""Checkpoints that store only the phones that changed: their size, kills at any byte, and damage."""

import random
import shutil
import stat
from pathlib import Path

import pytest
from support.processes import TINY, metrics

from fedkeys import Config, InputError, simulate
from fedkeys.coordinator.state import Checkpoint, CoordinatorState
from fedkeys.recording import journal
from fedkeys.recording.folder import RunFolder

RUN = Path("run")
CHECKPOINTS = RUN / "checkpoints"


@pytest.fixture(autouse=True)
def short_tails(monkeypatch):
    """A few phones are enough to need a file."""
    monkeypatch.setattr(journal, "TAIL_BYTES", 100)


def files():
    return {path.name: path.read_bytes() for path in CHECKPOINTS.iterdir()}


def journal_bytes():
    return sum(path.stat().st_size for path in CHECKPOINTS.glob("*.journal"))


def lay_out(files):
    shutil.rmtree(CHECKPOINTS)
    CHECKPOINTS.mkdir()
    for name, data in files.items():
        (CHECKPOINTS / name).write_bytes(data)


def begin(phones):
    RUN.mkdir()
    folder, state = RunFolder(RUN), CoordinatorState(instance="abc", weights={})
    save_a_round(folder, state, range(phones))
    return folder, state


def save_a_round(folder, state, phones):
    state.rounds += 1
    for phone in phones:
        state.roster.update(f"p{phone:03}", invited=state.rounds)
    folder.write_checkpoint(Checkpoint(state))


def resume(note=pytest.fail):
    folder = RunFolder(RUN)
    return folder, folder.newest_checkpoint(note).coordinator


def test_a_checkpoint_writes_what_changed_and_the_files_stay_bounded():
    (folder, state), rng = begin(500), random.Random(0)
    whole = journal_bytes()
    save_a_round(folder, state, range(10))
    assert journal_bytes() - whole == pytest.approx(whole / 50, rel=0.1)
    assert max(len(data) for name, data in files().items() if name.startswith("round")) < whole / 10
    for _ in range(60):
        save_a_round(folder, state, rng.sample(range(500), rng.choice([1, 50, 400])))
        assert journal_bytes() < 4.1 * whole
        assert resume()[1] == state
    assert "roster-0.journal" not in files()


def test_a_kill_at_any_byte_of_an_append_or_a_compaction_loses_only_that_checkpoint(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut needs it, and a thousand are slow
    folder, state = begin(6)
    for phones in ([0, 1, 2, 3], [5], [1, 2, 6, 7], [0, 7, 3, 4]):
        before, was = files(), resume()[1]
        save_a_round(folder, state, phones)
        after = files()
        grown = {name: data for name, data in after.items() if "journal" in name and data != before.get(name)}
        torn = [
            {name: data[:end]} for name, data in grown.items() for end in range(len(before.get(name, b"")), len(data))
        ]
        for left in [*torn, grown | {".unfinished": after[max(name for name in after if "round" in name)][:-1]}]:
            lay_out(before | left)
            again, resumed = resume()
            assert resumed == was
            save_a_round(again, resumed, [2, 3, 4, 5, 9])  # real phones don't do the same again
            assert resume()[1] == resumed
        lay_out(before | after)  # nothing outdated is deleted yet
        assert resume()[1] == state
        lay_out(after)
    assert "roster-1.journal" in files()


def test_damage_to_a_journal_is_damage_to_the_checkpoints_that_hold_that_part():
    folder, state = begin(10)
    was, path = resume()[1], CHECKPOINTS / "roster-0.journal"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    save_a_round(folder, state, range(5))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    notes = []
    assert resume(notes.append)[1] == was
    assert "round-0000000002 is damaged" in notes[0]
    for damage in (lambda: path.write_bytes(b"?" + path.read_bytes()[1:]), path.unlink):
        damage()
        with pytest.raises(InputError, match="Every checkpoint"):
            resume()


@pytest.mark.parametrize("rounds", [{"pause": 7_200}, {"close": "buffered"}], ids=["pause", "buffered"])
def test_a_fleet_that_comes_and_goes_resumes_from_its_journals_to_the_very_same_end(rounds, monkeypatch):
    monkeypatch.setattr("fedkeys.simulation.run._SAVE_EVERY_SECONDS", 0)
    settings = (
        TINY | {"devices": 300, "availability": "diurnal", "rounds": 12, "cohort": 3, "broker": "memory"} | rounds
    )
    calm = simulate(Config(**settings, out="calm"))
    simulate(Config(**settings, out="run"), stop_when=lambda record: record.round == 9)
    assert {"offline", "roster"} <= {name.partition("-")[0] for name in files()}
    max(CHECKPOINTS.glob("round-*")).unlink()  # so the journals hold more than the checkpoint knows of
    assert simulate(Config(resume=True, out="run")).weights_sha256 == calm.weights_sha256
    records = ([each | {"wall_seconds": None} for each in metrics(run)] for run in ("run", "calm"))
    assert next(records) == next(records)
    assert (RUN / "phones.csv").read_bytes() == Path("calm/phones.csv").read_bytes()
