"""Runs that go wrong say so, and call what happened by its right name."""

import csv
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.processes import NETWORK, fedkeys, metrics, summary

from fedkeys import Algorithm, Config, Hardware, LocalResult, RunError, simulate
from fedkeys.models.weights import Architecture, weights_file
from fedkeys.report.runs import StoredRun

SMALL = NETWORK | {"corpus": "chat.csv", "rounds": 3, "workers": 1, "broker": "memory", "out": "run"}


@pytest.fixture(autouse=True)
def chat(own_folder):
    rows = (f"person {person},hello number {n} and goodbye\n" for person in range(20) for n in range(15))
    Path("chat.csv").write_text("person,text\n" + "".join(rows))


def test_a_diverged_run_has_a_summary_without_scores_and_its_report_says_why():
    with pytest.raises(RunError, match="server_lr"):
        simulate(Config(**SMALL | {"rounds": 9}, server_lr=1e5))
    ended = summary("run")
    assert (ended["stopped"], ended["accuracy"], ended["rounds"]) == ("diverged", None, len(metrics("run")))
    assert fedkeys("report", "run").returncode == 0
    assert "<b>run diverged</b>, so it has no scores. Training turned the loss NaN" in Path("report.html").read_text()
    for name in ("summary.json", "diverged.txt"):  # the first release wrote neither
        Path("run", name).unlink()
    assert StoredRun.read(Path("run")).state == "diverged"


def test_a_private_run_that_diverges_keeps_no_key_to_its_noise():
    with pytest.raises(RunError, match="NaN or huge"):
        simulate(Config(**SMALL, client_lr=1e30, algorithm="fedavg", dp_noise=1.0, dp_times=3, dp_gap=1))
    assert summary("run")["stopped"] == "diverged"
    assert not Path("run/noise.key").exists()


def test_drop_outs_from_short_work_are_not_called_late():
    """The phones are all alike, so one that drops out does so before any other has finished."""
    config = Config(**SMALL | {"rounds": 20}, max_examples=4, dropout_rate=0.3, cohort=6, over_select=1, deadline=3)
    ended = simulate(config, hardware=lambda _: Hardware(100, 1e6, 1e6, 0.01))
    assert (ended.late, ended.dropped) == (0, ended.invited - ended.reported)
    assert ended.dropped > 0.2 * ended.invited
    assert sum(each["fleet"].count("d") for each in metrics("run")) == ended.dropped
    rows = csv.DictReader(Path("run/assignments.csv").read_text().splitlines())
    assert {(row["outcome"], row["reason"]) for row in rows} == {("reported", ""), ("dropped", "went offline")}


def test_a_weighting_of_zeros_is_warned_of_once():
    with pytest.warns(UserWarning, match="all had a weight of zero") as caught:
        simulate(Config(**SMALL), weighting=lambda _: 0)
    assert len(caught) == 1


def test_a_model_of_zeros_is_warned_of():
    zeros = {name: np.zeros(shape, np.float32) for name, shape in Architecture(**NETWORK).shapes.items()}
    Path("zeros").mkdir()
    Path("zeros/model.safetensors").write_bytes(weights_file(zeros))
    assert fedkeys("run", **SMALL, init="zeros").stdout.count("Warning: Some of the model's matrices are all zero") == 1
    with pytest.warns(UserWarning, match="all zero"):
        simulate(Config(**SMALL | {"out": "other"}, init_gain=0))


def test_a_model_that_is_worse_than_guessing_is_warned_of_and_a_sound_one_is_not():
    with pytest.warns(UserWarning, match="worse than guessing"):
        simulate(Config(**SMALL | {"rounds": 2}, server_lr=30))
    with warnings.catch_warnings(action="error", category=UserWarning):
        simulate(Config(**SMALL | {"out": "other"}))


def test_a_run_that_averaged_nothing_still_has_a_summary():
    with pytest.raises(RunError, match=r"No report was averaged in 3 rounds.*dropout_rate"):
        simulate(Config(**SMALL, dropout_rate=1))
    assert (summary("run")["stopped"], summary("run")["reported"], summary("run")["accuracy"]) == ("empty", 0, None)


def test_faulty_phones_are_blamed_for_what_they_did():
    with warnings.catch_warnings(record=True) as caught, suppress(RunError):
        warnings.simplefilter("always")
        simulate(Config(**SMALL | {"rounds": 6}, algorithm="fedavg", client_lr=3, faulty_rate=0.5))
    said = " ".join(str(each.message) for each in caught)
    assert "faulty phones" in said and "client_lr" not in said


def test_extras_past_the_limit_are_not_blamed_on_the_learning_rates():
    algorithm = Algorithm(
        client_update=lambda task: LocalResult(zeros_like(task.model), extras={"big": np.full(1, 1e9, np.float32)}),
        extra_shapes=lambda _: {"big": (1,)},
    )
    with pytest.warns(UserWarning, match="extras"), pytest.raises(RunError, match="absurd norm") as raised:
        simulate(Config(**SMALL), algorithm=algorithm)
    assert "_lr" not in str(raised.value)


def test_the_loss_is_measured_for_an_update_that_works_out_its_own_gradient():
    simulate(Config(**SMALL), algorithm=Algorithm(client_update=lambda task: LocalResult(zeros_like(task.model))))
    assert metrics("run")[0]["train_loss"] == pytest.approx(np.log(258), rel=0.1)


def zeros_like(model):
    return {name: np.zeros_like(tensor) for name, tensor in model.items()}
