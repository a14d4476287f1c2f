"""`assignments.csv`, and what `phones.csv` takes from it."""

import csv
import shutil
from collections import Counter
from pathlib import Path

import pytest
from support.processes import TINY, metrics

import fedkeys

SMALL = {"rounds": 6, "cohort": 4, "dropout_rate": 0.2, "broker": "memory", "max_examples": 8}
SPEEDS = (400, 200, 100, 10)


def table(folder, name="assignments.csv"):
    return list(csv.DictReader(Path(folder, name).read_text().splitlines()))


def four_phones(**settings):
    """Each has about 200 characters, so they need about 0.5, 1, 2 and 20 seconds."""
    config = fedkeys.Config(
        embedding=4, hidden=8, workers=1, broker="memory", rounds=1, dropout_rate=0, over_select=4, **settings
    )
    hardware = [fedkeys.Hardware(speed, 1e6, 1e6, 0.01) for speed in SPEEDS]
    return fedkeys.simulate(config, texts=[["x" * 49] * 5] * 4, hardware=hardware.__getitem__).folder


@pytest.mark.parametrize(
    ("settings", "reasons"),
    [
        ({"cohort": 2, "deadline": 10}, ["", "", "the cohort was full", "the cohort was full"]),
        ({"cohort": 4, "deadline": 10}, ["", "", "", "missed the deadline"]),
    ],
)
def test_a_late_phone_is_told_apart_by_why(settings, reasons):
    folder = four_phones(**settings)
    rows = sorted(table(folder), key=lambda row: row["phone"])
    assert [(row["outcome"], row["reason"]) for row in rows] == [
        ("late" if why else "reported", why) for why in reasons
    ]
    for row, speed in zip(rows[:2], SPEEDS, strict=False):
        assert float(row["reported_at"]) - float(row["had_model_at"]) == pytest.approx(200 / speed, abs=0.03)
        assert (row["steps"], float(row["update_norm"]) > 0) == ("1", True)
    assert [rows[3][key] for key in ("reported_at", "bytes_up", "steps", "update_norm")] == ["", "0", "", ""]
    phones = table(folder, "phones.csv")
    assert [float(phone["chars_per_second"]) for phone in phones] == list(SPEEDS)
    assert [int(phone["missed_deadline"]) for phone in phones] == [why == "missed the deadline" for why in reasons]


@pytest.mark.parametrize("close", ["deadline", "buffered"])
def test_the_rows_add_up_to_the_metrics_and_a_resume_gives_the_same_ones(close):
    config = TINY | SMALL | {"close": close}
    whole = fedkeys.simulate(fedkeys.Config(**config)).folder
    rows, records = table(whole), metrics(whole)
    counts = Counter((int(row["round"]), row["outcome"]) for row in rows)
    assert counts == +Counter({(r["round"], k): r[k] for r in records for k in ("reported", "dropped", "late")})
    assert {row["reason"] for row in rows if row["outcome"] == "dropped"} == {"went offline"}
    for key in ("bytes_up", "bytes_down"):
        assert sum(int(row[key]) for row in rows) == records[-1][key]
    for row in (row for row in rows if row["outcome"] == "reported"):
        times = [float(row[key]) for key in ("invited_at", "had_model_at", "reported_at", "ended_at")]
        assert times == sorted(set(times))
        assert times[-1] <= records[int(row["round"]) - 1]["simulated_seconds"] + 0.001
    for phone in table(whole, "phones.csv"):
        assert int(phone["invited"]) == sum(int(phone[key]) for key in ("reported", "dropped", "late", "rejected"))

    def crash(record):
        if record.round == 4:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fedkeys.simulate(fedkeys.Config(**config, out="cut"), on_round=crash)
    with Path("cut/assignments.csv").open("a") as file:
        file.write("5,phone-00")
    fedkeys.simulate(fedkeys.Config(out="cut", resume=True))
    assert (table("cut"), table("cut", "phones.csv")) == (rows, table(whole, "phones.csv"))


@pytest.mark.parametrize("privacy", [{"secure": True}, {"dp_noise": 0.1}])
def test_a_private_run_tells_nothing_of_a_single_update(privacy):
    rows = table(fedkeys.simulate(fedkeys.Config(**TINY | SMALL | {"rounds": 2}, **privacy)).folder)
    assert "reported" in {row["outcome"] for row in rows}
    assert {row[key] for row in rows for key in ("steps", "update_norm")} == {""}


def test_a_run_of_the_release_gets_rows_from_where_it_resumes_and_no_false_counts():
    shutil.copytree(Path(__file__).parents[1] / "released/1", Path(), dirs_exist_ok=True)
    fedkeys.simulate(fedkeys.Config(out="buffered", resume=True, kernel="auto"))
    assert {row["round"] for row in table("buffered")} == {"4"}
    assert {phone["late"] for phone in table("buffered", "phones.csv")} == {""}


@pytest.mark.parametrize("change", [lambda text: text.replace(",", ";"), lambda text: text.replace("\n1,", "\n9,", 1)])
def test_a_resume_refuses_rows_that_were_rearranged_and_loses_none(change):
    folder = four_phones(cohort=2, deadline=10)
    file = folder / "assignments.csv"
    file.write_text(changed := change(file.read_text()))
    with pytest.raises(fedkeys.InputError, match=r"assignments\.csv.* Move it away"):
        fedkeys.simulate(
            fedkeys.Config(out=folder, resume=True, rounds=2),
            texts=[["x" * 49] * 5] * 4,
            hardware=lambda _: fedkeys.Hardware(1, 1, 1, 1),
        )
    assert file.read_text() == changed
