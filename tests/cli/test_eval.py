"""Keystroke savings, the baselines, and `fedkeys eval`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.processes import fedkeys
from support.screen import Screen

from fedkeys.evaluation.baselines import WordNgram
from fedkeys.keyboard.trial import correct_typos, try_keyboards
from fedkeys.keyboard.typist import Effort, Person, type_message
from fedkeys.models.inference import OnnxModel
from fedkeys.view.scores import show_scores

RELEASED_KEYS = "format accuracy bits_per_char corpus tuning seed sampled fleet strangers file_bytes latency_ms"
RELEASED_GROUP_KEYS = (
    "people symbols accuracy accuracy_spread bits_per_char typed_people typed_chars "
    "keystroke_savings keystroke_savings_spread"
)
RELEASED_KEYBOARDS = "shared personal word_frequency trigram own_words ceiling"


@pytest.mark.parametrize(
    ("message", "shown", "keys"),
    [
        ("thank you", {}, 9),
        ("thank you", {"": ["thank"], "thank ": ["you"]}, 2),
        ("thank you", {"th": ["thank"]}, 2 + 1 + 3),
        ("Thank you", {"": ["thank"]}, 9),
        ("don't, ok", {"d": ["don't"]}, 1 + 1 + 4),
    ],
)
def test_keys_worked_out_by_hand(message, shown, keys):
    assert type_message(message, lambda text: shown.get(text, [])) == Effort(len(message), keys)


def test_the_ceiling_is_a_key_a_word():
    assert type_message("well, it's 5 now", None).keys == 1 + 2 + 1 + 2 + 1


def test_the_trigram_uses_two_words_of_context_and_the_frequency_list_none():
    messages = ["to be happy"] * 3 + ["will be late"] * 3 + ["the the the the the the the"]
    assert WordNgram(3, messages).suggest("will be ")[0] == "late"
    assert WordNgram(3, messages).suggest("to be ")[0] == "happy"
    assert WordNgram(1, messages).suggest("will be ")[0] == "the"


def test_the_trigram_is_the_same_however_it_was_counted():
    messages = ["to be happy", "To be late", "will be late, to be sure", "be happy to"]
    whole, stepwise = WordNgram(3, messages), WordNgram(3, [])
    for message in messages:
        stepwise.learn(message)
    narrow = WordNgram(3, messages, only_for=["to be sure"])
    for context in ("", "to ", "to be "):
        assert whole.completions(context, "") == stepwise.completions(context, "") == narrow.completions(context, "")


def test_personal_learning_sees_a_message_only_after_it_was_typed(small_run):
    model = OnnxModel.load(small_run / "keyboard.onnx")
    efforts = try_keyboards(model, "none", Person([], ["Zorblax Zorblax Zorblax"]), 0).efforts
    assert efforts["personal"] == efforts["shared"]
    efforts = try_keyboards(model, "none", Person([], ["ask Zorblax or Zorblax", "Zorblax"]), 0).efforts
    assert efforts["personal"].keys <= efforts["shared"].keys - 5


def test_every_outcome_of_a_typo_is_counted():
    def outcomes(correct):
        return correct_typos(correct, ["umbrella"] * 200, np.random.default_rng(0))

    typos = outcomes(lambda text: text)["missed"]
    assert 10 < typos < 35
    assert outcomes(lambda _: "Umbrella") == {"mended": typos, "kept": 200 - typos}
    assert outcomes(lambda _: "parasol") == {"mangled": typos, "changed": 200 - typos}


def test_eval_keeps_the_dictionarys_gain_apart_from_the_networks(small_run, capsys):
    rows = [f"{name},please download the calendar before Thursday" for name in ("Ann", "Bo") for _ in range(25)]
    Path("own.csv").write_text("\n".join(["person,text", *rows]))
    report, without = (
        json.loads(fedkeys("eval", small_run, "--json", corpus="own.csv", language=language, workers=1).stdout)
        for language in ("en", "none")
    )
    savings = report["fleet"]["keystroke_savings"]
    assert savings["network"] == without["fleet"]["keystroke_savings"]["shared"] < 0.2
    assert 0.3 < savings["dictionary"] < savings["dictionary_own_words"]
    assert savings["network"] + 0.2 < savings["shared"] < savings["trigram_dictionary"]
    assert report["fleet"]["correction"]["recall"] > 0.5 > without["fleet"]["correction"]["recall"]
    assert report["fleet"]["invented_words"] < 0.1
    show_scores(report)
    assert "the dictionary alone" in capsys.readouterr().out


def test_in_a_terminal_a_run_compares_federation_with_learning_alone_and_with_pooling():
    rows = [f"{name},{text}" for name in ("Ann", "Bo") for text in (f"hello from {name}", "see you soon") * 20]
    Path("own.csv").write_text("\n".join(["person,text", *rows]))
    with Screen("run", corpus="own.csv", rounds=1, hidden=16, workers=1, broker="memory") as screen:
        screen.shows("stayed on the phones", "learns alone", "by the federation", "by pooling", "Try it")


def test_eval_measures_both_groups_and_says_that_a_baseline_wins(small_run, capsys):
    shutil.copytree(small_run, "runs/small")
    Path("runs/small/config.toml").write_text('corpus = "shakespeare"\ndevices = 150\n')
    report = json.loads(fedkeys("eval", "--json", sample=600, workers=1).stdout)
    assert report.keys() >= {*RELEASED_KEYS.split()}
    assert report["fleet"].keys() >= {*RELEASED_GROUP_KEYS.split()}
    assert report["fleet"]["keystroke_savings"].keys() >= {*RELEASED_KEYBOARDS.split()}
    assert report["fleet"]["people"] == 150 < report["strangers"]["people"]
    for group in (report["fleet"], report["strangers"]):
        savings = group["keystroke_savings"]
        assert savings["shared"] < savings["word_frequency"] < savings["trigram"] < savings["ceiling"] < 1
        assert 0 < group["accuracy_spread"]["p10"] <= group["accuracy_spread"]["p90"] < 1
    assert report["file_bytes"] == (small_run / "keyboard.onnx").stat().st_size
    show_scores(report)
    text = capsys.readouterr().out
    assert "pooled word trigram, wins" in text
    assert f"{report['fleet']['typed_chars']:,} characters" in text


def test_json_for_a_small_corpus_of_ones_own(small_run):
    Path("own.csv").write_text("person,text\n" + "Ann,thank you\nBo,see you\n" * 5)
    report = json.loads(fedkeys("eval", small_run, "--json", corpus="own.csv", workers=1).stdout)
    assert (Path(report["corpus"]).name, report["sampled"], report["strangers"]) == ("own.csv", False, None)
    held = json.loads(fedkeys("corpus", "own.csv", "--json").stdout)
    assert held.keys() >= {"format", "people", "phones", "file_formats", "skipped", "ignored_files", "notes"}
    assert held["people"]["Bo"] == {"messages": 5, "chars": 35}
