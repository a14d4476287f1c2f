"""Experiments and reports."""

import asyncio
import csv
import re
import shutil
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.processes import TINY
from support.processes import fedkeys as command

import fedkeys
from fedkeys.experiments import canaries
from fedkeys.experiments.conduct import conduct
from fedkeys.experiments.rates import search_rate, stored_rates
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.experiments.study import FULL, Arm, Run, Size

BRIEF = Size("brief", (0,), 0.07)


def run_experiment(name):
    return asyncio.run(conduct(name, BRIEF, Path("out"), 0, lambda _: nullcontext(lambda _: None), search=False))


@pytest.mark.parametrize("name", ["interpolate", "stragglers"])
def test_an_experiment_ends_in_a_table_and_a_plot_and_repeats_only_what_is_missing(name):
    finding = run_experiment(name)
    assert Path(f"out/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert [row["arm"] for row in csv.DictReader(Path(f"out/{name}.csv").read_text().splitlines())] == [
        *finding.measures
    ]
    cut_short, *complete = sorted(Path("out").rglob("arm.json"))
    before = [file.stat().st_mtime_ns for file in complete]
    cut_short.unlink()
    assert run_experiment(name) == finding
    assert cut_short.exists()
    assert [file.stat().st_mtime_ns for file in complete] == before


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_arm_has_a_stored_rate(name):
    arms = import_module(f"fedkeys.experiments.studies.{name}").STUDY.arms(FULL)
    assert {arm.rate_of or arm.name for arm in arms} == stored_rates(name, Path()).keys()


def test_the_search_climbs_to_the_best_rate_on_the_tuning_slice():
    async def run(_arm, trial, rate, _group):
        assert trial.tuning
        scored = SimpleNamespace(accuracy=0.1, bits_per_char=abs(rate - 0.6))
        return Run(trial, rate, Path(), [scored], diverged=rate > 2)

    assert asyncio.run(search_rate(SimpleNamespace(run=run), Arm("arm", None, {}), None)) == 0.5


def test_rounds_to_a_target_are_interpolated():
    records = [SimpleNamespace(round=number, accuracy=score) for number, score in [(10, 0.2), (15, None), (20, 0.4)]]
    assert Run(None, 1, Path(), records).reaches(0.25) == pytest.approx(12.5)
    assert Run(None, 1, Path(), records).reaches(0.5) is None


def test_a_memorised_secret_is_fully_exposed_and_another_is_not():
    texts = [["my code is 40713"] * 25]
    settings = TINY | {"devices": 1, "hidden": 24, "rounds": 40, "dropout_rate": 0, "broker": "memory", "close": "all"}
    keyboard = fedkeys.simulate(fedkeys.Config(**settings), texts=texts).folder / "keyboard.onnx"
    assert canaries.exposure(keyboard, 40713) == pytest.approx(16.61, abs=0.01)
    assert canaries.exposure(keyboard, 98265) < 3


def test_the_list_and_an_unknown_name():
    assert [line.split()[0] for line in command("experiment").stdout.splitlines()] == [*QUESTIONS]
    assert "There is no experiment 'x'" in command("experiment", "x").stderr


def test_a_report_compares_runs_needs_no_network_and_keeps_names_as_text():
    fedkeys.simulate(fedkeys.Config(**TINY, rounds=3, broker="memory", out="first"))
    hostile = shutil.copytree("first", Path("<img src=x onerror=alert(1)> $\\x$"))
    (hostile / "config.toml").write_text((hostile / "config.toml").read_text().replace("seed = 0", "seed = 5"))
    (hostile / "phones.csv").unlink()
    assert command("report", "first", hostile).returncode == 0
    page = Path("report.html").read_text()
    assert "&lt;img src=x" in page
    assert re.findall(r'<img [^>]*src="?(.{5})', page) == ["data:"] * 4
    assert re.findall(r"<td>(--[\w-]+)", page) == ["--seed"]
    assert "holds no metrics.jsonl" in command("report", "nowhere").stderr


def test_an_interrupted_run_is_not_taken_for_a_complete_one():
    async def interrupt():
        task = asyncio.current_task()
        stop = nullcontext(lambda share: share and task.cancel())
        await conduct("iid", FULL, Path("out"), 0, lambda _: stop, search=False)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())
    assert list(Path("out").rglob("metrics.jsonl"))
    assert not list(Path("out").rglob("arm.json"))
