"""Experiments, on runs of a round or two."""

import asyncio
import csv
import tomllib
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.processes import fedkeys as command

import fedkeys
from fedkeys.experiments import canaries
from fedkeys.experiments.arms import search_rate
from fedkeys.experiments.fleets import Trial
from fedkeys.experiments.measures import Run, late, to_reach
from fedkeys.experiments.plans import planned_arms
from fedkeys.experiments.run import Experiment
from fedkeys.experiments.studies import QUESTIONS, privacy
from fedkeys.view.findings import show_finding

TINY = {"hidden": 4, "embedding": 2}


def study_of(name):
    return import_module(f"fedkeys.experiments.studies.{name}").STUDY


def run_experiment(name, changes=TINY, length=0.01, show=lambda _: None, **options):
    experiment = Experiment(name, Path("out"), 0, lambda _: nullcontext(show), length=length)
    return asyncio.run(experiment.run(changes, **options))


def rows_of(finding):
    return {arm: row for arm, [row] in finding.table.items()}


def run_of(records, diverged=False):
    return Run("arm", Trial(), 1, Path(), [SimpleNamespace(**each) for each in records], diverged, {})


@pytest.mark.parametrize("name", [name for name in QUESTIONS if name not in ("privacy", "personalisation")])
def test_an_experiment_ends_in_a_table_and_a_plot(name, capsys, monkeypatch):
    finding = run_experiment(name, length=0.06 if name in ("iid", "dropout", "stragglers") else 0.01)
    table, plot = finding.files
    assert plot.read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
    assert [row["arm"] for row in rows] == [arm.name for arm in study_of(name).arms]
    assert list(rows[0]) == ["arm", "seed", "learning_rate", *study_of(name).columns]
    assert all(any(row[column] for row in rows) for column in rows[0] if not column.endswith("to_target"))
    monkeypatch.setenv("COLUMNS", "80")
    show_finding("?", finding)
    assert "…" not in capsys.readouterr().out


def test_the_privacy_experiment_starts_every_arm_from_the_public_start(monkeypatch):
    audited = replace(privacy.STUDY, arms=privacy.STUDY.arms[:3], panels=privacy.STUDY.panels[::2])
    monkeypatch.setattr(privacy, "STUDY", audited)
    monkeypatch.setattr(privacy, "_PHONES", 15)
    monkeypatch.setattr(canaries, "DIGITS", 3)
    rows = rows_of(run_experiment("privacy", {}))
    [start] = {row["start_accuracy"] for row in rows.values()}
    assert start > 0.5
    assert rows["noised, ε=8"]["accuracy"] == pytest.approx(start, abs=0.01)
    assert rows["plain"]["open_report_auc"] > 0.9 > 0.6 > rows["plain"]["masked_report_auc"]


def test_fine_tuning_and_ditto_leave_the_global_model_alone_and_are_judged_by_phone():
    rows = rows_of(run_experiment("personalisation", TINY | {"client_lr": 2, "max_examples": 20}))
    plain = rows.pop("global")
    assert plain["helped_share"] is None and plain["own_bits"] == plain["newcomer_bits"]
    for arm, row in rows.items():
        assert (row["newcomer_bits"] == plain["newcomer_bits"]) == (arm != "FedPer")
        assert row["own_bits"] != row["newcomer_bits"]
    assert rows["fine-tuned at 2"]["helped_share"] == 1  # after one round, any more training helps


def test_from_a_shared_start_the_average_beats_both_models_and_from_different_ones_neither():
    first, shared, apart = rows_of(run_experiment("interpolate", {}, length=1)).values()
    assert shared["average_bits"] < min(first["bits_per_char"], shared["bits_per_char"]) - 0.05
    assert apart["average_bits"] > max(first["bits_per_char"], apart["bits_per_char"]) + 0.05


def test_an_interrupted_experiment_goes_on_to_the_same_end_and_repeats_no_finished_run():
    def interrupt(share):
        if share > 0.3:
            asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        run_experiment("drift", length=0.1, show=interrupt)
    finished = min(Path("out").rglob("summary.json"), key=lambda file: file.stat().st_mtime_ns)
    before = finished.stat().st_mtime_ns
    resumed = run_experiment("drift", length=0.1)
    assert finished.stat().st_mtime_ns == before
    Path("out").rename("resumed")
    assert run_experiment("drift", length=0.1) == resumed


@pytest.mark.parametrize("name", ["drift.csv", "drift.png"])
def test_a_file_of_the_users_is_refused_before_anything_runs(name):
    Path("out").mkdir()
    Path("out", name).write_text("arm,seed,learning_rate\nmine,0,1\n")
    with pytest.raises(fedkeys.InputError, match=name):
        run_experiment("drift", {})
    assert [(file.name, file.read_text()[-9:]) for file in Path("out").iterdir()] == [(name, "mine,0,1\n")]


def test_its_own_table_is_replaced_until_it_is_edited_and_notes_among_the_runs_stay():
    table = run_experiment("drift").files[0]
    note = next(Path("out").rglob("summary.json")).with_name("notes.txt")
    note.write_text("mine")
    first = table.read_bytes()
    run_experiment("drift", length=0.06)
    assert table.read_bytes() != first
    table.write_bytes(first + b"my own row\n")
    with pytest.raises(fedkeys.InputError, match=r"drift\.csv is edited"):
        run_experiment("drift")
    assert (table.read_bytes(), note.read_text()) == (first + b"my own row\n", "mine")


@pytest.mark.parametrize("name", ["bias", "interpolate"])
def test_arms_that_diverge_are_named_and_have_no_figures(name):
    finding = run_experiment(name, TINY | {"client_lr": 1e6, "rounds": 8}, length=1)
    assert finding.notes[0].startswith(f"Training diverged in {study_of(name).arms[0].name}; ")
    assert {value for row in rows_of(finding).values() for value in row.values()} == {1e6, None}


def test_a_search_gives_its_rate_to_the_arms_that_share_it(monkeypatch):
    arms = study_of("epochs").arms[3:]
    monkeypatch.setattr("fedkeys.experiments.studies.epochs.STUDY", replace(study_of("epochs"), arms=arms))
    own, shared = rows_of(run_experiment("epochs", TINY | {"max_examples": 2}, search=True)).values()
    assert own["learning_rate"] == shared["learning_rate"]
    assert len(list(Path("out").glob("*/epochs/search/E-1-*"))) >= 3


@pytest.mark.parametrize(("personal", "best"), [(False, 0.5), (True, 2)])
def test_the_search_climbs_to_the_best_rate_for_the_model_that_is_typed_on(monkeypatch, personal, best):
    async def run(_runner, _study, arm, trial, _folder):
        assert trial.tuning
        rate = arm.settings["client_lr"]
        own = abs(rate - 1.9) if personal else None
        return run_of([{"accuracy": 0.1, "bits_per_char": abs(rate - 0.6), "personal_bits_per_char": own}], rate > 2)

    monkeypatch.setattr("fedkeys.experiments.arms.run_arm", run)
    arm = planned_arms(study_of("iid"), Trial(), {})[0]
    assert asyncio.run(search_rate(None, study_of("iid"), arm, Trial(), Path())) == best


def test_rounds_to_a_target_are_interpolated():
    run = run_of({"round": number, "accuracy": score} for number, score in [(10, 0.2), (15, None), (20, 0.4)])
    assert (to_reach(0.25)(run), to_reach(0.5)(run)) == (pytest.approx(12.5), None)


def test_a_late_score_is_the_mean_of_the_last_quarter():
    assert late("bits_per_char")(run_of({"accuracy": 0.1, "bits_per_char": 10 - n} for n in range(1, 9))) == 2.5


def test_a_memorised_secret_is_fully_exposed_and_another_is_not():
    config = fedkeys.Config(workers=1, embedding=4, hidden=24, rounds=40, dropout_rate=0, broker="memory", close="all")
    keyboard = fedkeys.simulate(config, texts=[["my code is 40713"] * 25]).folder / "keyboard.onnx"
    assert canaries.exposure(keyboard, 40713) == pytest.approx(16.61, abs=0.01)
    assert canaries.exposure(keyboard, 98265) < 3


def test_the_list_and_an_unknown_name():
    assert [line.split()[0] for line in command("experiment").stdout.splitlines()] == [*QUESTIONS]
    assert "There is no experiment 'x'" in command("experiment", "x").stderr


def test_changed_settings_and_seeds_reach_every_arm_in_a_folder_of_their_own():
    done = command("experiment", "interpolate", seeds=2, seed=3, rounds=1, hidden=4, client_lr=0.25, workers=1)
    assert done.returncode == 0, done.stderr
    assert "second, from the same start" in done.stdout and "±" in done.stdout
    [table] = Path("experiments/interpolate").glob("*/interpolate.csv")
    assert set(table.parent.name.split(",")) == {"rounds=1", "client-lr=0.25", "hidden=4"}
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["seed"], row["learning_rate"]) for row in rows] == [("3", "0.25"), ("4", "0.25")] * 3
    assert [tomllib.loads(file.read_text())["hidden"] for file in table.parent.rglob("config.toml")] == [4] * 6


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("epochs", {"epochs": 3}, "arms differ in (--)?epochs"),
        ("cohort", {"cohort": 3}, "arms differ in (--)?cohort"),
        ("dropout", {"availability": "diurnal"}, "would have no effect"),
        ("stragglers", {"corpus": "shakespeare"}, "would have no effect"),
        ("iid", {"split": "skewed"}, "would have no effect"),
    ],
)
def test_a_change_that_would_spoil_an_experiment_or_do_nothing_is_refused(name, changes, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        run_experiment(name, changes)
    assert not Path("out").exists()


def test_a_kind_of_fault_goes_only_to_the_arms_with_faulty_phones():
    arms = planned_arms(study_of("faulty"), Trial(), {"fault": "noise"})
    assert [arm.settings.get("fault") for arm in arms] == [None] * 5 + ["noise"] * 5


def test_the_control_has_the_skewed_splits_words_but_deals_them_evenly():
    skewed, control = (arm.phones(Trial()).texts for arm in study_of("iid").arms[2:])
    assert [text.held_out for text in control] == [text.held_out for text in skewed]
    skewed, control = ([b" ".join(text.training).split() for text in texts] for texts in (skewed, control))
    assert Counter(chain(*skewed)) == Counter(chain(*control))
    assert sum(b"the" in words for words in skewed) < 10 < 45 < sum(b"the" in words for words in control)


def test_a_change_goes_to_the_arms_that_read_it():
    arms = planned_arms(study_of("stragglers"), Trial(), {"epochs": 2})
    assert [arm.name for arm in arms if arm.settings.get("epochs") != 2] == ["timed"]
