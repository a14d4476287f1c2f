"""The key to a private run's noise, as each release stored it, lets that run go on."""

import shutil
from pathlib import Path

import pytest
from support.processes import metrics

import fedkeys
from fedkeys.aggregators.privacy.ledger import Ledger

RELEASED = Path(__file__).parents[1] / "released"


def test_a_ledger_that_is_a_round_ahead_of_its_checkpoint_resumes():
    shutil.copytree(RELEASED / "3", Path(), dirs_exist_ok=True)
    stored, key = Ledger.decode(Path("keyed/noise.key").read_bytes()), Path("keyed/noise.key")
    seen, before = [], metrics("keyed")

    def keep(_):
        seen.append(Ledger.decode(key.read_bytes()).release_of(3))

    ended = fedkeys.simulate(fedkeys.Config(out="keyed", resume=True, kernel="auto"), on_round=keep)
    assert (ended.rounds, key.exists(), stored.last_round) == (4, False, 3)
    assert seen == [stored.release_of(3)] * 2
    assert metrics("keyed")[2]["epsilon"] == pytest.approx(before[2]["epsilon"])


def test_a_bare_key_of_the_earlier_formats_resumes():
    """The stored run had noise from its seed, so this makes it one that was killed with a key."""
    shutil.copytree(RELEASED / "1", Path(), dirs_exist_ok=True)
    config, key = Path("private/config.toml"), Path("private/noise.key")
    config.write_text(config.read_text().replace("dp_repeatable = true\n", ""))
    Path("private/summary.json").unlink()
    key.write_bytes(bytes(range(32)))
    ended = fedkeys.simulate(fedkeys.Config(out="private", resume=True, kernel="auto"))
    assert (ended.rounds, ended.privacy["repeatable"], key.exists()) == (4, False, False)
