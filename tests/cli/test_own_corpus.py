"""From an export of a small group to a keyboard."""

import json
import zipfile
from pathlib import Path

import pytest
from support.processes import fedkeys as command
from support.processes import metrics, summary

import fedkeys
from fedkeys.config.file import read_config

NAMES = ["Zuleika [b]", "=Ottokar", "+1 555 0100", "Ysolde/#", "Quirin"]
LINES = ["see you at the zorblat", "the zorblat is open", "I love the zorblat", "how are you today"]


@pytest.fixture
def export():
    said = (f"1/2/24, {n // 60}:{n % 60:02} - {NAMES[n % 5]}: {LINES[n % 4]}\n" for n in range(300))
    with zipfile.ZipFile("chat.zip", "w") as archive:
        archive.writestr("WhatsApp Chat.txt", "".join(said))
    return Path("chat.zip")


def test_five_people_and_a_trained_model_give_the_groups_words_and_a_folder_without_their_text(export, small_run):
    done = command("run", corpus=export, init=small_run, broker="memory", workers=1, out="run")
    assert done.returncode == 0, done.stderr
    assert "zorblat" in fedkeys.Keyboard.load("run").suggest("see you at the z")
    assert "zorblat" not in fedkeys.Keyboard.load(small_run).suggest("see you at the z")
    stored = read_config(Path("run/config.toml"))
    assert (stored.cohort, stored.availability, stored.hidden, stored.corpus) == (
        5,
        "always",
        64,
        str(export.absolute()),
    )
    assert summary("run")["participation"]["never"] == 0
    everything = b"".join(file.read_bytes() for file in Path("run").rglob("*") if file.is_file())
    assert not [text for text in NAMES + LINES if text.encode() in everything]
    assert json.loads(command("eval", "run", "--json", sample=200, workers=1).stdout)["fleet"]["people"] == 5


def test_without_a_model_it_gets_advice_and_keeps_its_best_round_and_notices_a_changed_corpus():
    rows = [f"{name},{'aaaa' if n < 8 else 'bcde'}" for name in "xy" for n in range(10)]
    Path("table.csv").write_text("\n".join(["who,what", *rows]))
    settings = {"person_column": "who", "text_column": "what", "hidden": 8, "broker": "memory", "workers": 1}
    assert "trained model with --init" in command("run", corpus="table.csv", **settings, out="run").stdout
    scores = {each["round"]: each["bits_per_char"] for each in metrics("run") if each["bits_per_char"]}
    assert summary("run")["kept_round"] == min(scores, key=scores.get) < summary("run")["rounds"]
    assert summary("run")["bits_per_char"] == pytest.approx(min(scores.values()))
    Path("table.csv").write_text("\n".join(["who,what", *rows, "x,more"]))
    assert "corpus has changed" in command("run", "--resume", out="run", rounds=99).stderr


def test_a_recorded_trace_decides_who_is_there_and_repeats(export):
    Path("trace.csv").write_text("phone,start,end\na,3600,7200\n")
    config = fedkeys.Config(corpus=export, availability="trace.csv", hidden=8, rounds=5, broker="memory", workers=1)
    seconds = [each["simulated_seconds"] for each in metrics(fedkeys.simulate(config).folder)]
    assert all(3600 < each % 86_400 < 7300 for each in seconds)
    assert seconds[-1] > 86_400


def test_a_run_says_which_intervals_of_its_trace_were_dropped(export):
    Path("trace.csv").write_text("phone,start,end\na,3600,7200\nb,9000,8000\nc,n/a,100\n")
    done = command("run", corpus=export, availability="trace.csv", hidden=8, rounds=1, broker="memory", workers=1)
    assert "2 of 3 intervals" in done.stdout


def test_an_init_that_does_not_fit_is_named(small_run):
    with pytest.raises(fedkeys.InputError, match=r"^hidden is 8, but the model in .* has 64"):
        fedkeys.simulate(fedkeys.Config(init=small_run, hidden=8))
    with pytest.raises(fedkeys.InputError, match=r"^init takes a run's folder"):
        fedkeys.simulate(fedkeys.Config(init="nowhere"))
