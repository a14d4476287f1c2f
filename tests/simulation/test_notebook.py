"""What a script or a notebook gets: tables, texts, weights, measures, a bar, and errors in its own words."""

import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas
import pytest
from support.processes import PATIENCE, TINY, metrics
from support.processes import fedkeys as command

import fedkeys
from fedkeys.models.weights import weights_sha256

CONFIG = fedkeys.Config(**TINY, rounds=3, broker="memory", max_examples=4)


def test_measures_see_each_rounds_model_change_nothing_and_reach_the_tables():
    texts, records, hashes = fedkeys.load_texts(CONFIG), [], []
    held_out = [message for text in texts.values() for message in text.held_out]

    def measure(model):
        hashes.append(weights_sha256(model.weights))
        for array in model.weights.values():
            array[...] = 0
        return {"mine": model.score(held_out)["bits_per_char"], "undefined": math.nan} if model.round > 1 else None

    summary = fedkeys.simulate(CONFIG, measure=measure, on_round=records.append)
    assert len(set(hashes)) == 3
    # The texts give the same run when they are handed back.
    assert hashes[-1] == fedkeys.simulate(replace(CONFIG, corpus=None), texts=texts).weights_sha256
    mine = pytest.approx(summary.bits_per_char, abs=0.002)  # int8 rounds a little differently in other batches
    assert summary.measures == metrics(summary.folder)[-1]["measures"] == {"mine": mine, "undefined": None}
    rounds = pandas.DataFrame(record.to_dict() for record in records).set_index("round")
    assert rounds["mine"].isna().tolist() == [True, False, False]
    assert rounds["reported"].sum() == pandas.DataFrame([summary])["reported"][0]
    flat = pandas.DataFrame([summary.to_dict()])
    assert (flat["mine"][0], flat["participation_phones"][0]) == (mine, len(texts))


def test_a_run_can_stop_on_its_own_measure():
    summary = fedkeys.simulate(
        CONFIG, measure=lambda model: {"n": model.round}, stop_when=lambda record: record.measures["n"] == 2
    )
    assert (summary.rounds, summary.measures) == (2, {"n": 2})


@pytest.mark.parametrize(("given", "cause"), [(0.5, "a dictionary"), ({"accuracy": 1}, "name"), ({"a": [1]}, "a list")])
def test_a_measure_that_cannot_be_stored_is_named(given, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        fedkeys.simulate(CONFIG, measure=lambda _: given)


def test_errors_name_keywords_in_python_and_flags_on_the_command_line():
    with pytest.raises(fedkeys.InputError, match=r"^client_lr must be"):
        fedkeys.Config(client_lr=-1)
    assert command("run", client_lr=-1).stderr.startswith("Error: --client-lr must be")
    with pytest.raises(fedkeys.InputError, match=r'^close="buffered" needs .* which secure=True hides'):
        fedkeys.simulate(replace(CONFIG, secure=True, close="buffered"))


def test_progress_is_drawn_over_itself_in_a_notebook():
    Path("notebook.py").write_text(
        "import sys, time, fedkeys\n"
        "sys.modules['ipykernel'] = sys\n"
        "config = fedkeys.Config(rounds=2, hidden=8, workers=1, broker='memory')\n"
        "fedkeys.simulate(config, texts=[['a', 'b']], progress=True, on_round=lambda _: time.sleep(0.6))\n"
    )
    shown = subprocess.run([sys.executable, "notebook.py"], capture_output=True, timeout=PATIENCE, check=True).stderr
    assert [line.split()[2] for line in shown.decode().strip().split("\r")] == ["50%,", "100%,"]
