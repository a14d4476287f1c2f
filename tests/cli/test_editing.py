"""What keys do to a line."""

import pytest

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
        ("by tomo\t:two", "By tomorrow: two"),
        ("by tomo\t:)", "By tomorrow :)"),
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
    keyboard = Keyboard.load(small_run, language="en")
    editor, line = Editor(keyboard.correct), Line("")
    for key in keys:
        if key == "\t":
            line = editor.take(line, keyboard.suggest(line.before)[0])
        else:
            line = editor.backspace(line) if key == "\b" else editor.type(line, key)
    assert line == Line(expected)
