"""What a profile must never store, and how stored text is erased."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fedkeys import InputError, Keyboard
from fedkeys.keyboard.personal import PersonalModel
from fedkeys.keyboard.profile import Profile
from fedkeys.keyboard.secrets import SecretFilter


def stored():
    return Path("profile/profile.sqlite").read_bytes().lower()


@pytest.mark.parametrize(
    ("lines", "secret"),
    [
        ("my password is swordfish", "swordfish"),
        ("the wifi password for guests: correct horse battery", "horse"),
        ("try Tr0ub4dor&3 now", "ub4dor"),
        ("log in with hunter2 please", "hunter"),
        ("use ghp_abcdefGHIJKLmnopqrSTUVwx for it", "abcdef"),
        ("use qWeRtYuiOP for it", "qwerty"),
        ("swordfish is my password", "swordfish"),
        ("card 4111\xa01111\xa01111–1111 exp 12/27", "12/27"),
        ("token abcdefghijklmnopqrst", "abcdef"),
        ("the door code is 4821", "4821"),
        ("my pin, in case you forget, is 7305", "7305"),
        ("just punch in 48 21 and push", "48 21"),
        *[
            (lines, "giraffe")
            for lines in (
                "my password is:\n\nbluegiraffe",
                "here's the netflix password\nbluegiraffe",
                "here's the netflix password\nit is bluegiraffe, all in lower case",
                "I'll find the password\ngive me a second or two\nbluegiraffe",
                "here's the door code\nbluegiraffe",
                "wifi pw bluegiraffe",
                "wifi key bluegiraffe",
                "the login for netflix is bluegiraffe",
                "mon mot de passe est giraffebleue",
                "das WLAN-Kennwort lautet blauegiraffe",
                "la contrasena es giraffeazul",
                "la clave del wifi es giraffeazul",
                "a senha é giraffeazul",
                "het wifiwachtwoord is blauwegiraffe",
                "hasło do wifi\ngiraffe",
                "ŞİFREM mavigiraffe",
                "пароль от вайфая giraffe",
                "كلمة السر giraffe",
            )
        ],
    ],
)
def test_secrets_are_never_stored(small_run, lines, secret):
    keyboard = Keyboard.load(small_run, "profile")
    for line in ["harmless", *lines.split("\n") * 2]:
        keyboard.learn(line)
    assert b"harmless" in stored()
    assert secret.encode() not in stored()


@pytest.mark.parametrize(
    "message",
    ["see you at 10:30 on the 3rd", "McDonald's, really?!", "pin it to the wall", "I hope I pass :)", "back in 2019"],
)
def test_ordinary_text_is_kept_whole(message):
    assert SecretFilter().without_secrets(message) == [message]


def test_a_code_is_cut_even_where_numbers_are_kept():
    lines = "der Türcode ist 4821\nhere is the pin:\nit is 7305 I think"
    assert SecretFilter().without_secrets(lines) == []
    assert SecretFilter().without_secrets("we met in 2019 or so") == ["we met in 2019 or so"]


@pytest.mark.parametrize("text", ["4821", "ann@example.org", "ok-ish", "the door code is 4821 ok-ish"])
def test_any_stored_text_can_be_forgotten(small_run, text):
    lines = ["so The door code is 4821 ok-ish then", "write to ann@example.org now", "the end"]
    PersonalModel(Profile(Path("profile"))).learn(lines)
    keyboard = Keyboard.load(small_run, "profile")
    keyboard.forget(text)
    assert text.encode() not in stored()
    assert max(re.findall(r"\w+", text), key=len).encode() not in stored()
    assert Profile(Path("profile")).messages()[-1] == "the end"
    assert "the" in keyboard.suggest("see you at th")


@pytest.mark.parametrize("version", [0, 1])
def test_another_programs_database_is_refused_and_left_as_it_is(small_run, version):
    Path("profile").mkdir()
    with closing(sqlite3.connect("profile/profile.sqlite")) as database:
        database.executescript(f"CREATE TABLE photos (name); PRAGMA user_version = {version}")
    before = stored()
    with pytest.raises(InputError, match=r"profile\.sqlite belongs to another program"):
        Keyboard.load(small_run, "profile")
    assert stored() == before
