"""What a sweep's folder protects: other people's files, and one function's rows from being taken for another's."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import fedkeys
from fedkeys.recording.tables import csv_table
from fedkeys.sweeps.checksums import of_part

CONFIG = fedkeys.Config(embedding=2, hidden=3, max_examples=2, workers=1, rounds=1, out="out")
TEXTS = [[f"message {number} of phone {phone}" for number in range(5)] for phone in range(3)]
SCALE = {"by": 1}


def scaled(by):
    return lambda updates: {name: by * SCALE["by"] * tensor for name, tensor in updates[0].change.items()}


def test_only_the_same_parts_and_texts_get_the_runs_that_are_there(monkeypatch):
    calls = []

    def first(updates):
        calls.append(len(updates))
        return scaled(1)(updates)

    rows = fedkeys.sweep(CONFIG, aggregate=first, texts=TEXTS)
    assert (fedkeys.sweep(CONFIG, aggregate=first, texts=iter(TEXTS), on_round=print), len(calls)) == (rows, 1)
    for name, parts in [
        ("aggregate", {"aggregate": scaled(2), "texts": TEXTS}),
        ("aggregate", {"texts": TEXTS}),
        ("texts", {"aggregate": first, "texts": TEXTS[:2]}),
        ("stop_when", {"aggregate": first, "texts": TEXTS, "stop_when": bool}),
    ]:
        with pytest.raises(fedkeys.InputError, match=f"seed=0 holds a run that differs in .* {name}"):
            fedkeys.sweep(CONFIG, **parts)
    monkeypatch.setitem(SCALE, "by", 2)
    with pytest.raises(fedkeys.InputError, match="aggregate"):
        fedkeys.sweep(CONFIG, aggregate=first, texts=TEXTS)


def test_an_edited_module_or_corpus_is_not_taken_for_the_one_that_ran(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    files = {
        "swept_helper.py": "def first(updates):\n    return updates[0].change\n",
        "swept.py": "import fedkeys, swept_helper\nMINE = fedkeys.Algorithm(aggregate=swept_helper.first)\n",
        "chat.csv": "person,text\n" + "".join(f"{who},{text}\n" for who in "ab" for text in TEXTS[0]),
    }
    for name, text in files.items():
        Path(name).write_text(text)
    config = replace(CONFIG, corpus="chat.csv", algorithm="swept:MINE")
    rows = fedkeys.sweep(config)
    assert Path("out").stat().st_mode & 0o777 == 0o700
    for name, text in files.items():
        Path(name).write_text(text + "1,2\n")
        with pytest.raises(fedkeys.InputError, match="corpus" if name == "chat.csv" else "algorithm"):
            fedkeys.sweep(config)
        Path(name).write_text(text)
    assert fedkeys.sweep(config) == rows


class Scaler:
    def __init__(self, by):
        self.by = by

    def __call__(self, updates):
        return self.by


@pytest.mark.parametrize(
    "make",
    [
        scaled,
        Scaler,
        lambda by: Scaler(np.full(3, by)).__call__,
        lambda by: partial(max, by),
        lambda by: scaled([np.minimum, np.maximum, np.mean][by]),
        lambda by: scaled([np.sum, np.median, np.mean][by]),
        lambda by: fedkeys.Algorithm(aggregate=scaled({by, "a"})),
        lambda by: type("Net", (), {"forward": staticmethod(lambda size=by: size)}),
    ],
)
def test_parts_are_told_apart_by_whatever_they_hold(make):
    assert of_part(make(0)) == of_part(make(0)) != of_part(make(1))


def test_a_scripts_function_has_the_same_checksum_in_every_process():
    script = "from fedkeys.sweeps.checksums import of_part\nW = {'a', 'b', 'c'}\nprint(of_part(lambda: (W, object())))"
    first, second = (subprocess.check_output([sys.executable, "-c", gap + script]) for gap in ("", "\n"))
    assert first == second


def test_a_table_that_no_sweep_wrote_is_left_alone():
    Path("out").mkdir()
    Path("out/sweep.csv").write_text("my,notes\n")
    with pytest.raises(fedkeys.InputError, match=r"sweep.csv isn't as a sweep wrote it"):
        fedkeys.sweep(CONFIG, texts=TEXTS)
    assert [(file.name, file.read_text()) for file in Path("out").iterdir()] == [("sweep.csv", "my,notes\n")]


def test_a_table_holds_nothing_that_a_terminal_or_a_spreadsheet_obeys():
    rows = [{"\x1b[2J": "a\x1b]0;x\x07\x9b", "b": "=1+1", "c": -1}]
    assert csv_table(rows, rows[0]) == b"\\x1b[2J,b,c\na\\x1b]0;x\\x07\\x9b,'=1+1,-1\n"
