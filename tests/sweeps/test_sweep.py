"""`fedkeys sweep` and `fedkeys.sweep`."""

import csv
import signal
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from support.processes import all_gone, metrics, summary, wait_until
from support.processes import fedkeys as command

import fedkeys
from fedkeys.report.groups import grouped
from fedkeys.report.runs import read_runs
from fedkeys.sweeps.grid import folder_name, parse_vary, variations

SMALL = {"embedding": 4, "hidden": 8, "max_examples": 4, "workers": 2}
TEXTS = [[f"message {number} of phone {phone}" for number in range(10)] for phone in range(5)]


@pytest.fixture
def corpus():
    rows = [f"p{phone},{message}" for phone, text in enumerate(TEXTS) for message in text]
    Path("people.csv").write_text("\n".join(["person,text", *rows]))
    return "people.csv"


def table(folder):
    return list(csv.DictReader(Path(folder, "sweep.csv").read_text().splitlines()))


def test_each_row_is_the_run_that_run_gives_and_a_diverged_one_stops_nothing(corpus):
    settings = SMALL | {"corpus": corpus, "rounds": 3}
    done = command("sweep", "--vary", "server-lr=0.1,1e9", "--vary", "cohort=2,3", seeds=2, seed=5, **settings)
    assert done.returncode == 0, done.stderr
    rows = table("sweeps/cohort+server-lr")
    assert list(rows[0])[:7] == ["server_lr", "cohort", "seed", "stopped", "rounds_done", "accuracy", "bits_per_char"]
    assert [(float(row["server_lr"]), row["cohort"], row["seed"], row["stopped"]) for row in rows] == [
        (rate, cohort, seed, stopped)
        for seed in "56"
        for rate, stopped in ((0.1, "rounds"), (1e9, "diverged"))
        for cohort in "23"
    ]
    assert "--server-lr" in rows[2]["error"]
    alone = fedkeys.simulate(fedkeys.Config(**settings, server_lr=0.1, cohort=3, seed=6))
    assert (rows[5]["weights_sha256"], float(rows[5]["accuracy"])) == (alone.weights_sha256, alone.accuracy)
    groups = grouped(read_runs([Path("sweeps/cohort+server-lr")]))
    assert [(len(group.runs), len(group.sound)) for group in groups] == [(2, 2), (2, 2), (2, 0), (2, 0)]
    assert groups[0].name == "cohort=2, server-lr=0.1"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_leaves_no_process_and_goes_on_to_the_same_model(programs, corpus, stop):
    settings = SMALL | {"corpus": corpus, "rounds": 150, "eval_every": 150, "workers": 1}
    arguments, folder = ("sweep", "--vary", "cohort=2"), Path("sweeps/cohort/cohort=2,seed=0")
    sweep = programs.fedkeys(*arguments, **settings)
    wait_until(lambda: len(metrics(folder)) > 1, lambda: sweep.output)
    children = sweep.children()
    sweep.send_signal(stop)
    sweep.ends_with(130 if stop == signal.SIGINT else -stop)
    wait_until(lambda: all_gone(children))
    first = metrics(folder)[0]
    assert command(*arguments, **settings).returncode == 0
    assert metrics(folder)[0] == first  # with its wall time, so it wasn't run again
    whole = fedkeys.simulate(fedkeys.Config(**settings, cohort=2, broker="memory"))
    assert summary(folder)["weights_sha256"] == table("sweeps/cohort")[0]["weights_sha256"] == whole.weights_sha256


def test_a_run_whose_process_is_killed_fails_alone(programs, corpus):
    sweep = programs.fedkeys("sweep", "--vary", "rounds=100000,2", **SMALL | {"corpus": corpus, "workers": 1})
    wait_until(lambda: metrics("sweeps/rounds/rounds=100000,seed=0"), lambda: sweep.output)
    [lane] = psutil.Process(sweep.pid).children()
    lane.kill()
    sweep.ends_with(1)
    assert [row["stopped"] for row in table("sweeps/rounds")] == ["failed", "rounds"]


def test_from_python_it_takes_parts_grows_without_repeating_and_refuses_other_settings():
    config, seen = fedkeys.Config(**SMALL, rounds=2, out="out"), []
    parts = {"texts": TEXTS, "on_round": seen.append, "measure": lambda model: {"twice": 2 * model.round}}
    [first] = fedkeys.sweep(config, vary={"cohort": [2]}, **parts)
    assert (first["twice"], first["replaced"], len(seen)) == (4, "texts", 2)
    assert fedkeys.sweep(config, vary={"cohort": [2, 3, 2]}, **parts)[0] == first
    assert len(seen) == 4
    assert len(fedkeys.sweep(config, vary={"epochs": [2]}, **parts)) == 1
    assert [(row["cohort"], row["epochs"]) for row in table("out")] == [("", "2"), ("2", ""), ("3", "")]
    with pytest.raises(fedkeys.InputError, match=r"differs in hidden \(was 8, now 9\)"):
        fedkeys.sweep(replace(config, hidden=9), vary={"cohort": [2]}, **parts)


def test_a_combination_that_is_refused_fails_alone_unless_all_do():
    config = fedkeys.Config(**SMALL, rounds=1, close="buffered", out="out")
    with pytest.warns(UserWarning, match="1 of the 2 runs failed.*pause"):
        rows = fedkeys.sweep(config, vary={"pause": [5, None]}, texts=TEXTS)
    assert [row["stopped"] for row in rows] == ["failed", "rounds"]
    with pytest.raises(fedkeys.InputError, match="pause"):
        fedkeys.sweep(config, vary={"pause": [5, 6]}, texts=TEXTS)


def test_values_are_read_as_their_flags_read_them():
    vary = parse_vary(["--client-lr=1, 1.0", "secure=no", "dp_epsilon=none", "correct=none,default", "client-lr=.5"])
    assert [tuple(each.values()) for each in variations(fedkeys.Config(), vary, 1)] == [
        (rate, False, None, correct, 0) for rate in (1.0, 0.5) for correct in ("none", None)
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["cohort"], "as in cohort=5,10"),
        (["cohort=5,,6"], "as in cohort=5,10"),
        (["cohrt=5"], "Did you mean cohort"),
        (["cohort=5,many"], "cohort must be a whole number"),
        (["out=a,b"], "can't be varied"),
        (["seed=1,2"], "leave seeds out"),
        ([f"{name}=" + ",".join(map(str, range(1, 30))) for name in ("cohort", "epochs", "rounds")], "48,778 runs"),
    ],
)
def test_a_mistake_in_what_to_vary_is_named(options, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        variations(fedkeys.Config(), parse_vary(options), 2)


def test_different_values_get_different_folders_that_stay_inside_the_sweep():
    names = {
        folder_name({"corpus": path}) for path in ("/a/chat.csv", "/A/chat.csv", "/a-chat.csv", "../..", "é" * 999)
    }
    assert len({name.lower() for name in names}) == 5
    assert all(Path(name).name == name and name.isascii() and len(name) < 140 for name in names)


@pytest.mark.parametrize("vary", [{"proximal": [0, 0.1]}, {"correct": ["none", "steps"]}], ids=str)
def test_a_varied_setting_that_no_run_reads_is_refused_even_beside_its_off_value(vary):
    with pytest.warns(UserWarning, match="1 of the 2 runs failed.* would have no effect"):
        fedkeys.sweep(fedkeys.Config(**SMALL, rounds=1), vary=vary, texts=TEXTS)


def test_a_sweep_goes_on_with_runs_that_stored_a_setting_which_they_do_not_read(corpus):
    config = fedkeys.Config(**SMALL, corpus=corpus, rounds=1, trim=0.3, out="both")
    vary = {"aggregator": ["mean", "krum"]}
    rows = fedkeys.sweep(config, vary=vary)
    with Path(rows[0]["folder"], "given.toml").open("a") as given:  # as an earlier release wrote it
        given.write("trim = 0.3\n")
    assert fedkeys.sweep(config, vary=vary) == rows


def test_a_count_can_be_swept():
    task = fedkeys.Task(start={"n": 0}, on_phone=lambda *_: {"n": 1}, apply=lambda *given: given[1], bound=1)
    rows = fedkeys.sweep(fedkeys.Config(workers=1), vary={"dropout_rate": [0]}, texts=TEXTS, task=task)
    assert rows[0]["reported"] == len(TEXTS)
