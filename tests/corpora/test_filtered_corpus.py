"""People's own files lose their secrets before anything learns from them."""

import json

import pytest
from support import exports
from support.exports import START, saved, zipped
from support.processes import fedkeys as command

import fedkeys
from fedkeys.corpora.corpora import load_corpus


def chat(*said):
    return [(START + 60 * at, person, text) for at, (person, text) in enumerate(said)]


CHAT = chat(
    ("Ann", "see you at 10:30, room 12 😀"),
    ("Bob", "the wifi password is zq7Kx92mPw"),
    ("Bob", "how are you\n\ntoday?"),
    ("Ann", "all good here"),
    ("Ann", "the netflix password is:"),
    ("Bob", "bluegiraffe"),
    ("Bob", "I will tell the others about it tonight"),
    ("Ann", "please do that when you can"),
    ("Bob", "👍"),
    ("Ann", "try xK9$mQ2vLp8 next time"),
)


@pytest.mark.parametrize("write", [exports.whatsapp, exports.delimited, exports.telegram, exports.sms_backup])
def test_no_phone_gets_a_secret_and_other_messages_stay_as_typed(write):
    texts = fedkeys.load_texts(fedkeys.Config(corpus=saved("export", write(CHAT))))
    said = [message for text in texts.values() for part in text for message in part]
    assert not any(secret in "".join(said) for secret in ("zq7Kx92mPw", "bluegiraffe", "xK9"))
    assert {"see you at 10:30, room 12 😀", "👍", "try\nnext time"} <= set(said)


def test_a_secret_that_follows_an_interruption_or_lies_past_an_overlap_is_taken_out():
    said = chat(("Ann", "hello"), ("Ann", "the password is:"), ("Bob", "go on"), ("Ann", "bluegiraffe"))
    assert load_corpus(saved("a.txt", exports.whatsapp(said))).people["Ann"] == ["hello"]
    overlapping = {"old.txt": exports.whatsapp(CHAT[:5]), "new.txt": exports.whatsapp(CHAT[2:])}
    assert "bluegiraffe" not in load_corpus(saved("both.zip", zipped(overlapping))).people["Bob"]


def test_the_command_counts_the_messages_that_lost_one():
    saved("Ann.txt", "hello there\ntry xK9$mQ2vLp8 next time\nbye\nor else 4111 1111 1111 1111\n")
    assert "secret out of 2 of the messages" in command("corpus", "Ann.txt").stdout
    assert json.loads(command("corpus", "Ann.txt", "--json").stdout)["secrets"] == 2
