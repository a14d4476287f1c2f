"""Experiments."""

import asyncio
import csv
import json
import random
from collections import Counter
from contextlib import nullcontext
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.processes import fedkeys as command

import fedkeys
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.file import read_config
from fedkeys.experiments import canaries
from fedkeys.experiments import run as experiments
from fedkeys.experiments.changes import changed_study
from fedkeys.experiments.rates import search_rate, stored_rates
from fedkeys.experiments.run import Finding, _write_up
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import FULL, Arm, Run, Size, Trial
from fedkeys.view.findings import show_finding

BRIEF = Size("brief", (0,), 0.07)
RELEASED_COLUMNS = {
    "bias": "disfavoured_bits_rise favoured_bits_rise won_back_share favoured_bits_cost",
    "cohort": "rounds_to_target accuracy bits_per_char",
    "drift": "late_accuracy late_bits equal_bytes_bits bytes_up",
    "faulty": "late_accuracy late_bits",
    "personalisation": "own_accuracy own_bits newcomer_bits helped_share chat_bits_saved shakespeare_bits_saved",
    "dropout": "reported_share empty_rounds last_day_bits",
    "epochs": "accuracy bits_per_char train_loss",
    "fedsgd": "rounds_to_target bytes_up_to_target chars_trained_to_target best_accuracy",
    "iid": "late_accuracy best_accuracy accuracy_swing",
    "interpolate": "bits_per_char average_bits average_bits_rise",
    "stragglers": "simulated_seconds_to_target idle_share "
    "fast_early_bits slow_early_bits fast_late_bits slow_late_bits",
    "privacy": "accuracy exposure_0x exposure_1x exposure_4x exposure_16x "
    "exposure_64x open_report_auc masked_report_auc",
}


def study_of(name):
    return import_module(f"fedkeys.experiments.studies.{name}").STUDY


def run_experiment(name):
    return asyncio.run(
        experiments.run_experiment(name, BRIEF, Path("out"), 0, lambda _: nullcontext(lambda _: None), search=False)
    )


@pytest.mark.parametrize(("name", "lost"), [("interpolate", "arm.json"), ("stragglers", "metrics.jsonl")])
def test_an_experiment_ends_in_a_table_and_a_plot_and_repeats_only_what_is_missing(name, lost):
    finding = run_experiment(name)
    assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert [row["arm"] for row in csv.DictReader(Path(f"out/{name}.csv").read_text().splitlines())] == [*finding.table]
    cut_short, *complete = sorted(Path("out").rglob("arm.json"))
    before = [file.stat().st_mtime_ns for file in complete]
    cut_short.with_name(lost).unlink()
    assert run_experiment(name) == finding
    assert cut_short.exists()
    assert [file.stat().st_mtime_ns for file in complete] == before


def test_the_privacy_experiment_starts_every_arm_from_the_public_start(monkeypatch):
    for name, value in {"_PHONES": 15, "_FLEETS": (10**6,), "_EPSILONS": (8,), "_MOST_ROUNDS": 20}.items():
        monkeypatch.setattr(f"fedkeys.experiments.studies.privacy.{name}", value)
    finding = run_experiment("privacy")
    [start] = {row["start_accuracy"] for [row] in finding.table.values()}
    assert start > 0.5
    assert f"The public start alone scored {start:.1%}" in finding.conclusion
    assert finding.table["noised, ε=8"][0]["accuracy"] == pytest.approx(start, abs=0.01)
    assert finding.table["plain"][0]["open_report_auc"] > 0.9


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_arm_has_a_stored_rate(name):
    arms = study_of(name).arms(FULL)
    assert {arm.rate_of or arm.name for arm in arms if not arm.rate} == stored_rates(name, Path()).keys()


@pytest.mark.parametrize(("personal", "best"), [(False, 0.5), (True, 2)])
def test_the_search_climbs_to_the_best_rate_for_the_model_that_is_typed_on(monkeypatch, personal, best):
    async def run(_runner, _arm, trial, rate, _folder):
        assert trial.tuning
        own = abs(rate - 1.9) if personal else None
        scored = SimpleNamespace(accuracy=0.1, bits_per_char=abs(rate - 0.6), personal_bits_per_char=own)
        return Run(trial, rate, Path(), [scored], diverged=rate > 2)

    monkeypatch.setattr("fedkeys.experiments.rates.run_arm", run)
    assert asyncio.run(search_rate(None, Arm("arm", None, {}), Trial(0, tuning=False), None, Path())) == best


def test_rounds_to_a_target_are_interpolated():
    records = [SimpleNamespace(round=number, accuracy=score) for number, score in [(10, 0.2), (15, None), (20, 0.4)]]
    assert Run(None, 1, Path(), records).reaches(0.25) == pytest.approx(12.5)
    assert Run(None, 1, Path(), records).reaches(0.5) is None


def test_drift_compares_at_the_bytes_of_the_thriftiest_arm():
    def run(a_round):
        scores = [{"bytes_up": a_round * n, "accuracy": 0.1, "bits_per_char": 10 - n} for n in range(1, 9)]
        return Run(None, 1, Path(), [SimpleNamespace(**each) for each in scores])

    table = study_of("drift").table({"FedAvg": [run(100)], "SCAFFOLD": [run(200)]})
    assert [(row["late_bits"], row["equal_bytes_bits"]) for [row] in table.values()] == [(2.5, 2.5), (2.5, 6)]


def test_fine_tuning_and_ditto_leave_the_global_model_alone_and_are_judged_by_phone():
    Path("out").mkdir()
    Path("out/rates.json").write_text(
        json.dumps({"personalisation": dict.fromkeys(stored_rates("personalisation", Path()), 2)})
    )
    table = {arm: row for arm, [row] in run_experiment("personalisation").table.items()}
    plain = table.pop("global")
    assert plain["helped_share"] is None and plain["own_bits"] == plain["newcomer_bits"]
    for arm, row in table.items():
        assert (row["newcomer_bits"] == plain["newcomer_bits"]) == (arm != "FedPer")
        assert row["own_bits"] != row["newcomer_bits"]
    assert table["fine-tuned at 2"]["helped_share"] == 1  # after one round, any more training helps


def test_a_memorised_secret_is_fully_exposed_and_another_is_not():
    texts = [["my code is 40713"] * 25]
    settings = {
        "workers": 1,
        "embedding": 4,
        "hidden": 24,
        "rounds": 40,
        "dropout_rate": 0,
        "broker": "memory",
        "close": "all",
    }
    keyboard = fedkeys.simulate(fedkeys.Config(**settings), texts=texts).folder / "keyboard.onnx"
    assert canaries.exposure(keyboard, 40713) == pytest.approx(16.61, abs=0.01)
    assert canaries.exposure(keyboard, 98265) < 3


def test_the_list_and_an_unknown_name():
    assert [line.split()[0] for line in command("experiment").stdout.splitlines()] == [*QUESTIONS]
    assert QUESTIONS.keys() >= RELEASED_COLUMNS.keys()
    assert "There is no experiment 'x'" in command("experiment", "x").stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"iid": {"iid": 2}}', "no arm 'iid'"),
        ('{"IID": {"IID": 2}}', "no experiment 'IID'"),
        *[(f'{{"iid": {{"IID": {rate}}}}}', "is damaged") for rate in ("true", "-1", "NaN", '"0,5"', "null")],
    ],
)
def test_a_rate_that_would_be_ignored_or_misread_is_refused(text, cause):
    Path("rates.json").write_text(text)
    with pytest.raises(fedkeys.InputError, match=cause):
        stored_rates("iid", Path())


def test_an_edited_rate_is_taken():
    Path("rates.json").write_text('{"iid": {"IID": 0.3}}', encoding="utf-16")
    assert stored_rates("iid", Path())["IID"] == 0.3


def invented_results(name, diverged):
    """Three seeds of noise, for the write-up alone."""
    chance = random.Random(0)

    def run(seed):
        counts = dict.fromkeys(("wanted", "invited", "reported", "dropped", "late", "rejected", "online"), 3)
        records = [
            RoundRecord(
                **counts,
                **dict.fromkeys(("bytes_up", "bytes_down", "chars_trained", "chars_computed"), 123_456 * number),
                **dict.fromkeys(("round", "simulated_seconds", "training_seconds"), number),
                **dict.fromkeys(("accuracy", "cohort_accuracy"), number / 30 + chance.random() / 20),
                **dict.fromkeys(("bits_per_char", "train_loss"), 3 + chance.random()),
                refusals={},
            )
            for number in range(1, 1 if diverged else 13)
        ]
        halves = {each.round: (3 + chance.random(), 3 + chance.random()) for each in records}
        return Run(Trial(seed, tuning=False), 8.0, Path(), records, halves, diverged)

    return {arm.name: [run(seed) for seed in FULL.seeds] for arm in study_of(name).arms(FULL)}


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_experiment_keeps_its_columns_and_says_so_when_training_diverged(name):
    finding = _write_up(name, study_of(name), FULL, invented_results(name, diverged=True), Path())
    assert "Training diverged" in finding.conclusion
    header = Path(f"{name}.csv").read_text().splitlines()[0]
    added = ["start_accuracy"] if name == "privacy" else []
    assert header.split(",") == ["arm", "seed", "learning_rate", *RELEASED_COLUMNS[name].split(), *added]


@pytest.mark.parametrize(
    "name", [name for name in QUESTIONS if name not in ("interpolate", "personalisation", "privacy")]
)
def test_every_column_is_measured_and_shown_whole_in_80_columns(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    table = study_of(name).table(invented_results(name, diverged=False))
    rows = [row for rows in table.values() for row in rows]
    assert {key for row in rows for key in row if row[key] is not None} == {"learning_rate", *study_of(name).columns}
    show_finding("?", Finding(table, "", []))
    shown = capsys.readouterr().out
    figures = [line for line in shown.splitlines() if "±" in line]
    assert figures
    assert all(line.startswith(tuple(table)) and len(line) <= 80 for line in figures)
    assert "…" not in shown


def test_an_interrupted_run_is_not_taken_for_a_complete_one():
    async def interrupt():
        task = asyncio.current_task()
        stop = nullcontext(lambda share: share and task.cancel())
        await experiments.run_experiment("iid", FULL, Path("out"), 0, lambda _: stop, search=False)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())
    assert list(Path("out").rglob("metrics.jsonl"))
    assert not list(Path("out").rglob("arm.json"))


def test_a_table_that_cannot_be_written_gets_a_plain_message():
    Path("iid.csv").mkdir()
    with pytest.raises(fedkeys.RunError, match=r"Can't write iid\.csv"):
        _write_up("iid", study_of("iid"), FULL, invented_results("iid", diverged=False), Path())


def test_changed_settings_and_seeds_reach_every_arm_in_a_folder_of_their_own():
    done = command("experiment", "interpolate", seeds=2, seed=3, rounds=1, hidden=8, client_lr=0.25, workers=1)
    assert done.returncode == 0, done.stderr
    [table] = Path("experiments/interpolate").glob("*/interpolate.csv")
    assert table.parent.name == "rounds=1,client-lr=0.25,hidden=8"
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["seed"], row["learning_rate"]) for row in rows] == [("3", "0.25"), ("4", "0.25")] * 3
    assert [read_config(file).hidden for file in table.parent.rglob("config.toml")] == [8] * 6


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("epochs", {"epochs": 3}, "arms differ in --epochs"),
        ("cohort", {"cohort": 3}, "arms differ in --cohort"),
        ("dropout", {"availability": "diurnal"}, "would have no effect"),
        ("stragglers", {"corpus": "shakespeare"}, "would have no effect"),
    ],
)
def test_a_change_that_would_spoil_an_experiment_or_do_nothing_is_refused(name, changes, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        changed_study(study_of(name), changes)


def test_the_control_has_the_skewed_splits_words_but_deals_them_evenly():
    arms = {arm.name: arm.phones(Trial(0, tuning=False)).texts for arm in study_of("iid").arms(FULL)}
    skewed, control = ([b" ".join(text.training).split() for text in arms[arm]] for arm in list(arms)[2:])
    assert Counter(chain(*skewed)) == Counter(chain(*control))
    assert sum(b"the" in words for words in skewed) < 10 < 45 < sum(b"the" in words for words in control)
    assert [text.held_out for text in arms["shuffled words, IID"]] == [text.held_out for text in arms["skewed"]]


def test_from_a_shared_start_the_average_beats_both_models_and_from_different_ones_neither():
    size = Size("short", (0,), 1)
    finding = asyncio.run(
        experiments.run_experiment("interpolate", size, Path(), 0, lambda _: nullcontext(lambda _: None), search=False)
    )
    first, shared, apart = (rows[0] for rows in finding.table.values())
    assert shared["average_bits"] < min(first["bits_per_char"], shared["bits_per_char"]) - 0.05
    assert apart["average_bits"] > max(first["bits_per_char"], apart["bits_per_char"]) + 0.05
