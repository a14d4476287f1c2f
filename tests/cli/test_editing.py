"""What keys do to a line."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedkeys import Keyboard
from fedkeys.repl.editing import Editor, Line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (Line("a rhank"), Line("a thank ")),
        (Line("a th", "xx b"), Line("a thank ", "b")),
        (Line("a th", ", b"), Line("a thank", ", b")),
        (Line("a ", "b"), Line("a thank ", "b")),
        (Line("a,"), Line("a, thank ")),
        (Line("😀the\u0301"), Line("😀thank ")),
    ],
)
def test_taking_a_word(line, expected):
    assert line.taking("thank") == expected


def test_in_the_middle_of_a_word_the_whole_word_counts():
    assert Line("an um", "brela, please").to_end_of_word == "an umbrela"
    assert Line("an ", "umbrela").to_end_of_word == "an "


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("by tomo\t.i", "By tomorrow. I"),
        ("by tomo\t. i", "By tomorrow. I"),
        ("by tomo\t?!ok", "By tomorrow?! Ok"),
        ("(by tomo\t)or", "(by tomorrow) or"),
        ("by tomo\t:two ", "By tomorrow: two "),
        ("by tomo\t: two", "By tomorrow: two"),
        ("by tomo\t;a\r", "By tomorrow; a"),
        *[(f"by tomo\t{face} ok", f"By tomorrow {face} ok") for face in (":)", ":D", ":P", ":(", ":-)", ";)", ":DD")],
        ("by tomo\t!:)", "By tomorrow! :)"),
        ("by tomo\t:piz\x0f!", "By tomorrow 🍕!"),
        ("a pizza\x0fnow", "A pizza 🍕 now"),
        ("ok 👍🏽👩‍🍳\b", "Ok 👍🏽"),
        ("see teh😀 adn…", "See the😀 and…"),
        ("see you tomorow\r", "See you tomorrow"),
        ("see you tomorow\r\b\r", "See you tomorow"),
        ("call you form work ", "Call you from work "),
        ("call you form work \b ", "Call you form work "),
        ("i am form Lond\t", "I am from London "),
        ("approx. ten, 5 ft. tall, the est. cost. ok", "Approx. ten, 5 ft. tall, the est. cost. Ok"),
        ("by tomo\t then", "By tomorrow then"),
        ("by tomo\t\b", "By tomo"),
        ("by tomo\t.c\bcom", "By tomorrow.com"),
        ("so i dont, do yuo?", "So I don't, do you?"),
        ("see teh \b teh ", "See teh teh "),
        ("i\biPhone", "iPhone"),
        ("u\bi", "I"),
        ("wait... what. no", "Wait... what. No"),
        ("e.g. this", "e.g. this"),
        ("see teh.com ", "See teh.com "),
        ("https://teh.com/adn ", "https://teh.com/adn "),
        ("ann@exmaple.org ", "ann@exmaple.org "),
        ("/forget teh ", "/forget teh "),
    ],
)
def test_keys_as_on_a_phone(small_run, keys, expected):
    assert typed(Keyboard.load(small_run, language="en"), keys) == expected


def test_turkish_has_its_own_capitals(small_run):
    assert typed(Keyboard.load(small_run, language="tr"), "iyi. istanbul. ılık ") == "İyi. İstanbul. Ilık "


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(["teh", "form", "work", "were", "İ", "ß", "😀", *" :;.'-#D)"]), max_size=8).map("".join)
)
def test_backspace_gives_back_what_was_typed_before_any_correction(small_run, keys):
    editor, line = Editor(Keyboard.load(small_run, language="en")), Line("")
    for key in f"{keys} ":
        before, line = line, editor.type(line, key)
        if editor.last(line).correction:
            assert editor.backspace(line) == before
            line = editor.type(before, key)
            assert line == before.adding(key)


def typed(keyboard, keys):
    editor, line, sent = Editor(keyboard), Line(""), ""
    for key in keys:
        if key in "\t\x0f":
            line = editor.take(line, (keyboard.suggest if key == "\t" else keyboard.emoji)(line.before)[0])
        elif key == "\r":
            line, sent = Line(""), editor.send(line)
        else:
            line = editor.backspace(line) if key == "\b" else editor.type(line, key)
    assert not line.after
    return line.before or sent
