"""`fedkeys report`."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support.processes import TINY
from support.processes import fedkeys as command

import fedkeys
from fedkeys.recording.folder import RunFolder
from fedkeys.report import figures, page, timelines
from fedkeys.report.files import write_all
from fedkeys.report.groups import grouped, renamed
from fedkeys.report.runs import PhoneRow, StoredRun, read_runs


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "run"
    return fedkeys.simulate(fedkeys.Config(**TINY, rounds=3, broker="memory", out=out)).folder


@pytest.fixture
def run(finished):
    return shutil.copytree(finished, Path("first"))


def test_a_report_compares_runs_needs_no_network_and_keeps_names_and_settings_as_text(run):
    hostile = shutil.copytree(run, Path("<img src=x onerror=alert(1)> $\\x$"))
    config = (run / "config.toml").read_text()
    (hostile / "config.toml").write_text(config.replace('"shakespeare"', '"<script>$x^$"'))
    (hostile / "phones.csv").unlink()
    assert command("report", run, hostile).returncode == 0
    page = Path("report.html").read_text()
    assert "&lt;img src=x" in page
    assert "&lt;script&gt;$x^$" in page
    assert set(re.findall(r'<img [^>]*src="?(.{5})', page)) == {"data:"}
    assert re.findall(r"<td>(--[\w-]+)", page) == ["--corpus"]
    assert "$\\x$ has no phones.csv" in page
    assert "holds no metrics.jsonl" in command("report", "nowhere").stderr


def test_figures_are_written_to_files_under_the_names_that_are_given(run):
    other = variant(run, "other", 0.3, algorithm="mine:FEDDYN", cohort=7)
    renaming = ("--rename", "feddyn=FedDyn, α=1", "--rename", "cohort=7=seven")
    assert command("report", run, other, *renaming, out="fig.svg", figures="all").returncode == 0
    assert "FedDyn, α=1, seven" in Path("fig.svg").read_text()
    assert Path("all/held-out-accuracy-against-rounds.pdf").read_bytes().startswith(b"%PDF")
    assert len(list(Path("all").iterdir())) > 5
    assert "none of the names: tuned" in command("report", run, "--rename", "a=b").stderr
    with pytest.raises(fedkeys.InputError, match="two groups would have one name"):
        renamed(grouped(read_runs([run, variant(run, "third", algorithm="fedavg")])), ["fedavg=tuned"])
    assert ".html, .pdf" in command("report", run, out="fig.docx").stderr


def test_a_researchers_algorithms_get_short_names_that_tell_them_apart(run):
    algorithms = ["mine:FEDDYN", "ideas.fednova:ALGORITHM", "mine:FedX", "a:SAME", "b:SAME"]
    runs = read_runs([variant(run, str(at), algorithm=name) for at, name in enumerate(algorithms)])
    assert [group.name for group in grouped(runs)] == ["feddyn", "fednova", "FedX", "a:SAME", "b:SAME"]
    assert grouped(runs[:1])[0].name == "feddyn"


@pytest.mark.parametrize("name", ["fig.pdf", "page.html"])
def test_a_report_replaces_only_its_own_files(run, name):
    files = page.report_files(grouped(read_runs([run])), Path(name))
    write_all(files)
    write_all(files)
    mine = b"mine, with a part of a fedkeys report" + Path(name).read_bytes()
    Path(name).write_bytes(mine)
    with pytest.raises(fedkeys.InputError, match=f"{name} isn't as a report wrote it"):
        write_all({Path("first.pdf"): b"new"} | files)
    assert (Path(name).read_bytes(), Path("first.pdf").exists()) == (mine, False)


@pytest.mark.parametrize(
    "text",
    [
        "phone,reported,held_out_symbols,accuracy\na,2,300,0.5\nb,0,0,\n",
        "phone,reported,held_out_symbols,accuracy\na,2.0,300.0,0.5\nb,0.0,0.0,\n",
        "My phones\r\n\r\nPhone; Reported;Held out symbols;Accuracy\r\na;2;300;0,5\r\nb;0;0\r\nTotal;2;300;\r\n",
    ],
)
def test_phones_read_the_same_after_a_spreadsheet_saved_them(run, text):
    (run / "phones.csv").write_bytes(text.encode("utf-8-sig"))
    assert StoredRun.read(run).phones == [PhoneRow(2, 300, 0.5), PhoneRow(0, 0, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("phone,reported,held_out_symbols,score\na,2,300,0.5", "lacks one of the columns"),
        ("phone,reported,held_out_symbols,accuracy\na,2,300,50", "Line 2 is damaged"),
        ("phone,reported,held_out_symbols,accuracy\na,2,300,0,5", "Line 2 has 5 cells"),
        ("phone;reported;held_out_symbols;accuracy\na;2;1.000;0,5", "Line 2 is damaged"),
    ],
)
def test_phones_that_would_be_misread_are_refused(run, text, cause):
    (run / "phones.csv").write_text(text)
    with pytest.raises(fedkeys.InputError, match=cause):
        StoredRun.read(run)


def test_a_line_that_is_still_being_written_is_left_out_wherever_it_ends():
    first, second, _ = (
        (Path(__file__).parents[1] / "released/1/plain/metrics.jsonl").read_bytes().splitlines(keepends=True)
    )
    for end in range(len(second) - 1):
        Path("metrics.jsonl").write_bytes(first + second[:end])
        assert len(RunFolder(Path()).read_records()) == 1


def variant(run, name, accuracy=None, **settings):
    """A copy of the run, as if it had been given these settings and had ended with this accuracy."""
    copy = shutil.copytree(run, Path("sweep", name))
    for file in ("config.toml", "given.toml"):
        kept = [line for line in (run / file).read_text().splitlines() if line.split(" =")[0] not in settings]
        (copy / file).write_text("\n".join([*kept, *(f"{key} = {value!r}" for key, value in settings.items())]))
    *earlier, last = (run / "metrics.jsonl").read_text().splitlines()
    (copy / "metrics.jsonl").write_text("\n".join([*earlier, json.dumps(json.loads(last) | {"accuracy": accuracy})]))
    return copy


def test_seeds_are_grouped_named_by_what_differs_and_drawn_as_a_mean_and_a_band(run):
    for seed, accuracy in enumerate((0.1, 0.2, 0.3)):
        variant(run, f"a{seed}", accuracy, algorithm="fedavg", client_lr=0.5, seed=seed)
        variant(run, f"b{seed}", 2 * accuracy, algorithm="fedsgd", client_lr=1.0, seed=seed)
    Path("sweep/b2/diverged.txt").write_text("It did.")
    config = Path("sweep/a1/config.toml")
    config.write_text(re.sub("deadline = .*", "deadline = 7.0", config.read_text()))  # as a seed's texts may make it
    groups = grouped(read_runs([Path("sweep")]))
    [axes] = figures.learning_curves(groups)["Held-out accuracy (%) against rounds"].axes
    means = {label.strip(): line.get_ydata()[-1] for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    assert means == pytest.approx({"fedavg, client-lr=0.5": 20, "fedsgd, client-lr=1 (1 of 3 diverged)": 30})
    band = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((10, 30))
    assert command("report", "sweep").returncode == 0
    assert "<td>1. fedavg, client-lr=0.5</td><td>3</td><td>20.0 ± 10.0</td>" in Path("report.html").read_text()


def test_a_seed_that_is_under_way_counts_only_while_no_other_has_finished(run):
    done, begun = variant(run, "done", 0.4, seed=0), variant(run, "begun", 0.1, seed=1)
    (begun / "summary.json").unlink()
    [both], [alone] = grouped(read_runs([done, begun])), grouped(read_runs([begun]))
    assert ([each.folder for each in both.sound], both.legend) == ([done], "tuned (1 of 2 unfinished)")
    assert ([each.folder for each in alone.sound], alone.legend) == ([begun], "tuned")


def test_personal_models_are_drawn_beside_the_shared_model_of_a_run_without_them(run):
    file = variant(run, "own", 0.25, algorithm="fedper") / "metrics.jsonl"
    *earlier, last = file.read_text().splitlines()
    file.write_text("\n".join([*earlier, json.dumps(json.loads(last) | {"personal_accuracy": 0.5})]))
    runs = read_runs([file.parent, variant(run, "shared", 0.3)])
    title = "Accuracy of a phone's own model (%) against rounds"
    [axes] = figures.learning_curves(grouped(runs))[title].axes
    assert [line.get_ydata()[-1] for line in axes.lines] == pytest.approx([50, 30])
    assert "<td>25.0</td><td>50.0</td>" in page._results(grouped(runs))
    assert title not in figures.learning_curves(grouped(runs[1:]))


def test_two_runs_with_one_seed_are_not_taken_for_two_tries(run):
    runs = read_runs([variant(run, "one", workers=1), variant(run, "two", workers=2), Path("sweep/one")])
    assert [group.name for group in grouped(runs)] == ["one", "two"]


def test_a_round_is_drawn_with_a_mark_where_each_phones_work_ended(run):
    stored = StoredRun.read(run)
    rows = [row for row in stored.assignments() if row.round == 2]
    [axes] = timelines.one_round(stored, 2, "").axes
    phones = [label.get_text() for label in axes.get_yticklabels()]
    ends = {phones[line.get_ydata()[0]]: line.get_xdata()[0] for line in axes.lines}
    assert ends == pytest.approx({row.phone: row.ended_at - row.invited_at for row in rows})
    assert len(ends) == stored.records[1].invited
    assert "round 9" in command("report", run, "--round", 9).stderr


def test_assignments_read_the_same_after_a_spreadsheet_saved_them_or_while_a_row_is_being_written(run):
    file, rows = run / "assignments.csv", StoredRun.read(run).assignments()
    text = file.read_text()
    for changed in (text.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), text.rstrip()):
        file.write_bytes(changed.encode("utf-8-sig"))
        assert StoredRun.read(run).assignments() == rows
    (run / "summary.json").unlink()
    file.write_text(text + "4,phone-0001,rep")
    assert StoredRun.read(run).assignments() == rows


def test_the_releases_runs_are_reported_and_named():
    released = Path(__file__).parents[1] / "released/1"
    assert command("report", released).returncode == 0
    names = [group.name for group in grouped(read_runs([released / "plain", released / "buffered"]))]
    assert "close=buffered" in names[1]
