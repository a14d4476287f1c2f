"""ε is true whenever it is printed: no noise is used twice, secrets end with the run, and earlier runs count."""

import shutil
from contextlib import suppress
from itertools import combinations, count
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support.processes import NETWORK, PHONES, TINY, fedkeys, metrics
from support.scripted_phones import scripted_phones

from fedkeys import Config, InputError, RunError, simulate
from fedkeys.deployment.coordinator import coordinate
from fedkeys.models.network import Network
from fedkeys.models.weights import Architecture, flatten, load_weights
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.observer import Observer
from fedkeys.setup.tasks import run_to_end

SMALL = TINY | {"rounds": 2, "max_examples": 5, "broker": "memory"}
NOISE = {"dp_noise": 1.0, "dp_times": 9, "dp_gap": 1, "clip_norm": 1.0}
PRIVATE = NETWORK | NOISE | {"algorithm": "fedavg", "rounds": 3, "cohort": 3, "over_select": 1}


class Killed(Exception):
    pass


class Disk(Observer):
    """Fails at one write of the second round, and keeps every model that reached the folder or a phone."""

    def __init__(self, monkeypatch, failing, error):
        self.models, self.failed, self.working = [], None, False
        self._failing, self._error, self._writes = failing, error, None
        for method in ("write", "_append"):
            monkeypatch.setattr(RunFolder, method, self._watched(getattr(RunFolder, method)))

    def _watched(self, write):
        def watched(folder, name, *more, **named):
            if self.failed and self._error is Killed and not self.working:
                raise Killed
            if self._writes and next(self._writes) == self._failing:
                self.failed, self._writes = name, None
                raise self._error
            write(folder, name, *more, **named)
            if name == "model.safetensors":
                self.models.append(flatten(load_weights(folder.path / name)))
            if name == "keyboard.onnx" and not self.failed:  # a round's last write
                self._writes = count() if len(metrics(folder.path)) == 1 else None

        return watched

    def coordinate(self, broker, change, **settings):
        with scripted_phones(
            broker, 3, name="up" if change > 0 else "down", change=change, on_model=self.models.append
        ):
            return run_to_end(coordinate(Config(broker=str(broker), **settings), self))

    def assert_no_draw_is_shared(self):
        """Each life's phones report one number for every weight, so two sums under one draw would differ evenly."""
        differences = [one - other for one, other in combinations(self.models, 2) if (one != other).any()]
        assert len(differences) >= 6
        assert min(map(np.std, differences)) > 0.1


@pytest.mark.parametrize("error", [RunError, Killed], ids=["full disk", "kill"])
def test_no_two_released_models_share_a_draw_of_noise_wherever_a_round_is_interrupted(error, broker, monkeypatch):
    interrupted = []
    for failing in count():
        with monkeypatch.context() as patched:
            disk = Disk(patched, failing, error)
            with suppress(error):
                disk.coordinate(broker, 0.01, **PRIVATE, out=f"run-{failing}")
            if not disk.failed:
                break
            disk.working = True
            assert disk.coordinate(broker, -0.01, resume=True, out=f"run-{failing}").rounds == 3
        disk.assert_no_draw_is_shared()
        interrupted.append(Path(disk.failed).parts[0])
    assert {"noise.key", "metrics.jsonl", "checkpoints", "model.safetensors", "keyboard.onnx"} <= set(interrupted)


def test_a_round_whose_checkpoint_was_deleted_gets_the_sum_that_it_had(broker, monkeypatch):
    disk = Disk(monkeypatch, 4, Killed)  # at the model, once the second checkpoint is written
    with suppress(Killed):
        disk.coordinate(broker, 0.01, **PRIVATE, out="run")
    newest = max(Path("run/checkpoints").iterdir())
    assert newest.name.endswith("2")
    disk.models.append(flatten(RunFolder(Path("run")).newest_checkpoint(print).coordinator.weights))
    newest.unlink()
    disk.working = True
    disk.coordinate(broker, -0.01, resume=True, out="run")
    disk.assert_no_draw_is_shared()
    assert Path("run").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("step", ["fedkeys.recording.summary.destroy_secrets", "pathlib.Path.rmdir"])
def test_a_kill_as_a_run_ends_shows_no_summary_until_the_secrets_are_gone(step, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(step, die)
        simulate(Config(**SMALL, dp_epsilon=8, algorithm="ditto", out="run"))
    assert Path("run/noise.key").exists() and not Path("run/summary.json").exists()
    assert simulate(Config(out="run", resume=True)).personal_accuracy
    assert not Path("run/noise.key").exists() and not Path("run/states").exists()


def test_epsilon_adds_up_over_the_runs_that_a_model_learned_in():
    first = simulate(Config(**SMALL, dp_epsilon=2))
    Path("copy").mkdir()
    shutil.copy(first.folder / "model.safetensors", "copy")  # the model itself knows
    second = simulate(Config(**SMALL, dp_epsilon=3, init="copy"))
    done = fedkeys("run", **SMALL, dp_epsilon=4, init=second.folder, out="third")
    assert (second.privacy["epsilon"], second.privacy["delta"]) == pytest.approx((5, 2e-6), rel=0.01)
    assert second.privacy["epsilon_of_this_run"] == pytest.approx(3, rel=0.01)
    assert metrics("third")[-1]["epsilon"] == pytest.approx(9, rel=0.01)
    assert "ε = 9" in done.stdout


def test_a_start_that_learned_the_same_text_without_noise_leaves_no_epsilon_to_claim():
    plain = simulate(Config(**SMALL)).folder
    done = fedkeys("run", **SMALL, dp_epsilon=4, init=plain, out="same")
    assert "ε = 4" not in done.stdout.rpartition("round 2")[2]
    assert [each["epsilon"] for each in metrics("same")] == [None, None]
    others = simulate(Config(**SMALL | {"corpus": "chat"}, dp_epsilon=4, init=plain))
    assert others.privacy["epsilon"] == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("finished", [True, False])
def test_an_earlier_releases_model_that_may_have_learned_a_scripts_texts_leaves_no_epsilon_to_claim(finished):
    texts = [[f"message {number} of {phone}" for number in range(9)] for phone in range(3)]
    old = simulate(Config(**NETWORK, rounds=1, broker="memory", workers=1), texts=texts).folder
    # That release stored no sources in the model, and a corpus that it never read.
    safetensors.numpy.save_file(load_weights(old / "model.safetensors"), old / "model.safetensors")
    (old / "config.toml").write_text((old / "config.toml").read_text() + 'corpus = "chat"\n')
    if not finished:
        (old / "summary.json").unlink()
    assert simulate(Config(**SMALL, dp_epsilon=4, init=old)).privacy["epsilon"] is None


def test_a_first_round_that_has_its_noise_and_no_checkpoint_holds_a_resume_to_its_guarantee():
    def kill(_):
        raise Killed

    with pytest.raises(Killed):
        simulate(Config(**SMALL, dp_epsilon=8, out="run"), on_round=kill)
    assert not RunFolder(Path("run")).checkpoints()
    with pytest.raises(InputError, match="noise of its first round"):
        simulate(Config(out="run", resume=True, rounds=20))
    assert simulate(Config(out="run", resume=True)).privacy["epsilon"] == pytest.approx(8, rel=0.01)


def test_frozen_weights_get_no_noise_and_never_change():
    def network():
        module = Network(Architecture(4, 8, 1))
        module.embedding.weight.requires_grad_(False)
        return module

    settings = PHONES | {"max_examples": 5, "broker": "memory", "dp_epsilon": 8, "weight_decay": 0.1}
    one, three = (
        load_weights(simulate(Config(**settings, rounds=rounds), network=network).folder / "model.safetensors")
        for rounds in (1, 3)
    )
    assert [name for name in one if np.array_equal(one[name], three[name])] == ["embedding.weight"]
