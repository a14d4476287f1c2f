"""`fedkeys report`."""

import re
import shutil
from pathlib import Path

import pytest
from support.processes import TINY
from support.processes import fedkeys as command

import fedkeys
from fedkeys.recording.folder import RunFolder
from fedkeys.report.runs import PhoneRow, StoredRun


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
    assert "Run 2 has no phones.csv" in page
    assert "holds no metrics.jsonl" in command("report", "nowhere").stderr


@pytest.mark.parametrize(
    "text",
    [
        "phone,reported,held_out_symbols,accuracy\na,2,300,0.5\nb,0,0,\n",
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
