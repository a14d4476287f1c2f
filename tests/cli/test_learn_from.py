"""`fedkeys type --learn-from`."""

from pathlib import Path

import pytest
from support.exports import START, saved, whatsapp
from support.processes import fedkeys

from fedkeys import Keyboard
from fedkeys.corpora.corpus import Corpus
from fedkeys.errors import InputError
from fedkeys.keyboard.profile import Profile
from fedkeys.repl.learning import learn_as


def test_only_your_own_words_are_learned_and_only_once(small_run):
    said = [("Ann", "ask Zorblax"), ("Bo", "Quimby Quimby"), ("Ann", "ask Zorblax"), ("Ann", "my password is Xanadu")]
    saved("chat.txt", whatsapp([(START, *each) for each in said]))
    first = fedkeys("type", small_run, "--as", "ann", learn_from="chat.txt", profile="me", stdin="Zo\nQui\n")
    assert ("Zorblax" in first.stdout, "Quimby" in first.stdout) == (True, False)
    again = fedkeys("type", small_run, "--as", "Ann", learn_from="chat.txt", profile="me")
    assert ("Learned 2 new" in first.stderr, "Learned 0 new" in again.stderr) == (True, True)
    assert Profile(Path("me")).messages() == ["ask Zorblax"] * 2


def test_a_later_export_adds_what_is_new_even_after_a_word_was_forgotten(small_run):
    learn_as(None, Corpus({"Ann": ["tell Quimby to come", "ok"]}), Path("me"))
    keyboard = Keyboard.load(small_run, "me")
    keyboard.forget("Quimby")
    learn_as(None, Corpus({"Ann": ["tell Quimby to come", "ok", "ok", "Quimby came"]}), Path("me"))
    assert Profile(Path("me")).messages() == ["tell to come", "ok", "ok", "came"]


@pytest.mark.parametrize("name", [None, "Cy"])
def test_a_missing_or_unknown_name_gets_the_choices_and_no_profile(name):
    with pytest.raises(InputError, match="--as NAME: 'Bo', 'Ann'"):
        learn_as(name, Corpus({"Ann": ["a"], "Bo": ["b", "c"]}), Path("me"))
    assert not Path("me").exists()
