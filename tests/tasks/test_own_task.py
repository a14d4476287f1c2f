"""A task of a script's own, in simulation and across processes."""

import csv
import re
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support.processes import fedkeys as command
from support.processes import metrics, summary

import fedkeys
from fedkeys.aggregators.privacy.accounting import gaussian_deviation

MODULE = Path(__file__).with_name("lengths.py")
TASK = runpy.run_path(str(MODULE))["TASK"]
PEOPLE = 12
NOISE = {"dp_noise": 0.001}
MODES = {"plain": {}, "masked": {"secure": True}, "noised": NOISE, "both": {"secure": True, **NOISE}}
in_every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


@pytest.fixture(autouse=True)
def truth(own_folder):
    rows = [f"p{n},{'so ' * (1 + n * line % 7)}good" for n in range(PEOPLE) for line in range(10 + n)]
    Path("said.csv").write_text("\n".join(["person,text", *rows]))
    lengths = np.array([len(each) for text in fedkeys.load_texts(config()).values() for each in text.training])
    return {"chars": lengths.sum(), "messages": len(lengths), "longer": (lengths > lengths.mean()).sum()}


def config(**settings):
    return fedkeys.Config(**{"corpus": "said.csv", "broker": "memory", "workers": 1, "dropout_rate": 0} | settings)


def check(result, truth, mode):
    noise = 0.001 * TASK.bound * ("dp_noise" in mode)
    assert result["noise"] == pytest.approx(noise, rel=0.001)
    assert {name: result[name] for name in truth} == pytest.approx(truth, abs=6 * noise + 0.01)
    assert (abs(result["chars"] - truth["chars"]) + abs(result["longer"] - truth["longer"]) > 0.01) == bool(noise)


@in_every_mode
def test_a_new_task_runs_in_simulation(truth, mode):
    ended = fedkeys.simulate(config(**mode, group_size=4), task=TASK)
    check(ended.result, truth, mode)
    assert (ended.secure, bool(ended.privacy)) == ("secure" in mode, "dp_noise" in mode)
    assert [each["reported"] for each in metrics(ended.folder)] == [PEOPLE, PEOPLE]


@in_every_mode
def test_a_new_task_runs_across_processes(truth, mode, programs, broker):
    shutil.copy(MODULE, ".")
    both = {"task": "lengths:TASK", "broker": broker}
    fleet = programs.fedkeys("spawn", **both, corpus="said.csv", workers=1, dropout_rate=0).says("This fleet has")
    switches, values = ["--secure"] * ("secure" in mode), {name: mode[name] for name in mode.keys() & NOISE}
    programs.fedkeys("coordinator", *switches, **both, **values, group_size=4, out="count").ends_with(0)
    fleet.ends_with(0)
    check(safetensors.numpy.load_file("count/result.safetensors"), truth, mode)
    assert summary("count")["secure"] == ("secure" in mode)


def test_the_command_says_where_a_count_went(truth):
    shutil.copy(MODULE, ".")
    printed = command("run", task="lengths:TASK", corpus="said.csv", workers=1, dropout_rate=0, rounds=1).stdout
    result = re.search(r"result +(.+)", printed)[1]
    assert safetensors.numpy.load_file(result)["messages"] == pytest.approx(truth["messages"], abs=0.01)
    assert "Finished: 1 round of" in printed
    assert "the median phone 1 time," in printed


def test_a_fleet_runs_no_task_that_it_was_not_given(programs, broker):
    shutil.copy(MODULE, ".")
    programs.fedkeys("coordinator", task="lengths:TASK", broker=broker)
    programs.fedkeys("spawn", corpus="said.csv", workers=1, broker=broker).says("--task").ends_with(2)


def own_place(arrays, messages):
    return {"phones": np.arange(PEOPLE) == int(messages[0])}


@pytest.mark.parametrize("secure", [False, True])
def test_phones_that_come_and_go_count_once_in_each_round(secure):
    def two_hours_in_eight(phone, after):
        offset = 4 * 3_600 * (phone % 2) - 3_600
        start = offset + (after - offset + 6 * 3_600) // (8 * 3_600) * 8 * 3_600
        return max(start, 0), start + 2 * 3_600

    rounds = []
    task = fedkeys.Task(
        start={"phones": np.zeros(PEOPLE)},
        on_phone=own_place,
        apply=lambda arrays, total, noise: rounds.append(total["phones"].round(3)) or total,
        bound=2,
    )
    settings = config(corpus=None, rounds=4, secure=secure, dropout_rate=0.15)
    texts = [[str(phone)] * 5 for phone in range(PEOPLE)]
    ended = fedkeys.simulate(settings, task=task, texts=texts, availability=two_hours_in_eight)
    with (ended.folder / "assignments.csv").open() as file:
        accepted = [row["round"] for row in csv.DictReader(file) if row["outcome"] == "reported"]
    assert set(np.ravel(rounds)) <= {0, 1}
    assert [each.sum() for each in rounds] == [accepted.count(str(number)) for number in range(1, 5)]
    assert min(each.sum() for each in rounds) > PEOPLE / 2  # more than are ever online together


def test_a_cohort_ends_a_round_of_groups_once_it_is_full():
    ended = fedkeys.simulate(config(cohort=7, group_size=3), task=TASK)
    assert [(each["wanted"], each["reported"]) for each in metrics(ended.folder)] == [(7, 7), (7, 7)]


@pytest.mark.parametrize("secure", [False, True])
def test_a_long_report_counts_as_the_bound_and_the_noise_covers_every_round(secure):
    sums = []
    task = fedkeys.Task(
        start={"x": np.zeros(5_000)},
        on_phone=lambda arrays, messages: {"x": 1e6 * (np.arange(5_000) == 0)},
        apply=lambda arrays, total, noise: sums.append((total["x"], noise)) or arrays,
        bound=3,
        defaults={"rounds": 4, "dp_epsilon": 20},
    )
    ended = fedkeys.simulate(config(secure=secure, dp_repeatable=True, group_size=4), task=task)
    needed = 3 * gaussian_deviation(20, 1e-6) * 4**0.5
    assert ended.privacy["epsilon"] == pytest.approx(20, rel=0.001)
    for total, noise in sums:
        assert noise == pytest.approx(needed, rel=0.001)
        assert total[1:].std() == pytest.approx(needed, rel=0.04)
        assert total[0] == pytest.approx(3 * PEOPLE, abs=4 * needed)
    assert abs(np.corrcoef([total[1:] for total, _ in sums]) - np.eye(4)).max() < 0.06


@pytest.mark.parametrize("mode", [{}, {"secure": True, "dp_repeatable": True, **NOISE}])
def test_an_interrupted_count_resumes_to_the_same_result(mode):
    def interrupt(record):
        if record.round == 2:
            raise KeyboardInterrupt

    settings = config(**mode, group_size=5, dropout_rate=0.2)
    whole = fedkeys.simulate(settings, task=TASK)
    with pytest.raises(KeyboardInterrupt):
        fedkeys.simulate(replace(settings, out="cut"), task=TASK, on_round=interrupt)
    resumed = fedkeys.simulate(fedkeys.Config(out="cut", resume=True), task=TASK)
    assert resumed.weights_sha256 == whole.weights_sha256


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({"on_phone": lambda arrays, messages: [1]}, {}, "on_phone's result must be a dictionary"),
        ({"on_phone": lambda arrays, messages: {"words": 1}}, {}, "has words .* no such name"),
        ({"apply": lambda arrays, total, noise: None}, {}, "apply.s result must be a dictionary"),
        ({"start": {}}, {}, "start must give one array"),
        ({"report_shapes": lambda arrays: {}}, {}, "report_shapes must name one"),
        ({"defaults": {"client_lr": 1}}, {}, "defaults can't set client_lr"),
        ({}, {"client_lr": 1}, "client_lr would have no effect"),
        ({}, {"clip_norm": 1}, "clip_norm would have no effect"),
        ({}, {"close": "buffered"}, "is for training"),
    ],
)
def test_a_mistake_is_named(changes, settings, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        fedkeys.simulate(config(**settings), task=replace(TASK, **changes))


def test_a_count_can_be_swept():
    counts = config(corpus="shakespeare", devices=6, out="sweep")
    rows = fedkeys.sweep(counts, vary={"cohort": [3, 6]}, task=TASK)
    assert [(row["error"], row["reported"]) for row in rows] == [(None, 2 * 3), (None, 2 * 6)]
