"""Suggestions, personal learning, and the profile."""

import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.processes import fedkeys, wait_until

from fedkeys import InputError, Keyboard, RunError
from fedkeys.keyboard import personal
from fedkeys.keyboard.profile import Profile
from fedkeys.keyboard.strip import Candidates, Strip
from fedkeys.models.inference import OnnxModel
from fedkeys.models.weights import load_weights
from fedkeys.models.words import WORD
from fedkeys.repl.fine_tuning import fine_tune


@pytest.fixture
def keyboard(small_run):
    return Keyboard.load(small_run)


def stored(folder):
    return b"".join(path.read_bytes() for path in Path(folder).iterdir()).lower()


@pytest.mark.parametrize(
    ("text", "word"),
    [
        *[(text, "you") for text in ("thank ", "thank y", "thank yo", "old line\nthank ")],
        ("I don'", "don't"),
        ("I don’", "don’t"),
        ("thank YO", "YOU"),
        ("thank yp", "you"),
        ("see you at the caf", "café"),
        ("привет м", "мир"),
        *[(slip, "thank") for slip in ("rhank", "thsnk", "htank", "thnk", "thaank")],
    ],
)
def test_the_best_word(keyboard, text, word):
    assert keyboard.suggest(text)[0] == word


def test_the_suggest_command_prints_a_word_a_line(small_run, keyboard):
    assert fedkeys("suggest", small_run / "keyboard.onnx", "how are ").stdout.split("\n") == [
        *keyboard.suggest("how are "),
        "",
    ]
    Path("broken.onnx").write_text("not a model")
    for wrong in ("broken.onnx", "missing", "."):
        done = fedkeys("suggest", wrong, "a")
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@settings(max_examples=60)
@given(st.lists(st.text(max_size=12) | st.text("thank you'", max_size=12), min_size=1, max_size=3))
def test_any_text_gets_whole_words_whatever_was_asked_before(small_run, texts):
    used = Keyboard.load(small_run)
    words = [used.suggest(text) for text in texts][-1]
    assert words == Keyboard.load(small_run).suggest(texts[-1])
    assert len({word.casefold() for word in words}) == len(words) <= 3
    assert all(WORD.fullmatch(word) for word in words)


def test_a_word_typed_past_gives_up_its_slot_unless_it_outweighs_all_others():
    def showing(words):
        def source(_context, typed):
            fitting = {word: chance for word, chance in words.items() if word.startswith(typed)}
            return Candidates(fitting, sum(fitting.values()))

        return lambda text: [suggestion.word for suggestion in Strip(source).show(text)]

    even = showing({"there": 0.3, "these": 0.25, "those": 0.2, "thing": 0.15, "three": 0.1})
    assert (even(""), even("t")) == (["there", "these", "those"], ["thing", "three"])
    assert showing({"there": 0.6, "these": 0.2, "those": 0.1, "thing": 0.08})("t") == ["there", "thing"]
    assert showing({"The": 0.3, "the": 0.2, "one": 0.4, "two": 0.1})("") == ["The", "one", "two"]


def test_a_key_feeds_the_network_no_more_at_the_end_of_a_long_message(small_run):
    class Counting(OnnxModel):
        fed = 0

        def run(self, tokens, state):
            self.fed += tokens.size
            return super().run(tokens, state)

    model = Counting((small_run / "keyboard.onnx").read_bytes())
    keyboard, text = Keyboard(model), "thank you so much " * 60_000
    keyboard.suggest(text)
    assert model.fed < 1_500
    model.fed = 0
    keyboard.suggest(text + "t")
    assert 0 < model.fed < 400
    assert keyboard.suggest("thank ")[0] == "you"


def test_next_chars_are_whole_characters(keyboard):
    assert keyboard.next_chars("I love it ")[0][0] == "😀"
    assert keyboard.next_chars("I don't know")[0][0] == "\n"
    chances = [chance for _, chance in keyboard.next_chars("how are ")]
    assert chances == sorted(chances, reverse=True)
    assert 0.9 < sum(chances) <= 1.001
    with pytest.raises(InputError, match="count must be"):
        keyboard.next_chars("a", 0)


def test_obscenities_wait_until_they_are_typed_or_asked_for(small_run, keyboard):
    assert "fuck" not in keyboard.suggest("what the ") + keyboard.suggest("what the f")
    assert "fuck" in Keyboard.load(small_run, filter_obscenities=False).suggest("what the ")
    keyboard.learn("oh fuck", "oh fuck")
    assert "fuck" in keyboard.suggest("what the ")


def test_a_new_name_is_offered_and_marked_after_it_was_typed_twice(small_run, tmp_path):
    keyboard = Keyboard.load(small_run)
    keyboard.learn("I met Zorblax")
    assert "Zorblax" not in keyboard.suggest("thank Zo")
    keyboard.learn("ask Zorblax about it")
    assert keyboard.suggestions("thank Zo")[0][::2] == ("Zorblax", True)
    assert [keyboard.suggest(f"thank {typed}")[0] for typed in ("zo", "Xorb", "Zorv", "ZOR")] == [
        *["Zorblax"] * 3,
        "ZORBLAX",
    ]
    assert keyboard.suggestions("thank ")[0][::2] == ("you", False)
    assert not list(tmp_path.iterdir())


def test_phrases_are_learned_and_the_recent_wins(keyboard, monkeypatch):
    monkeypatch.setattr(personal, "HALF_LIFE_MESSAGES", 10)
    monkeypatch.setattr(personal, "_LARGEST_UNIT", 10)
    keyboard.learn(*["how are Quimby"] * 30, *["how are Quorn"] * 20)
    assert "Quorn" in keyboard.suggest("how are ")
    assert keyboard.suggest("Qu")[0] == "Quorn"


def test_forgetting_is_for_good_in_every_case_even_for_a_shared_word(small_run):
    keyboard = Keyboard.load(small_run, "profile")
    keyboard.learn(
        *(f"{name} said hello to {name}'s friend, and {name}'ll come" for name in ("Zorblax", "ZORBLAX", "zorblax"))
    )
    keyboard.forget("zorBLAX")
    keyboard.forget("YOU")
    reopened = Keyboard.load(small_run, "profile")
    reopened.learn("Zorblax", "Zorblax")
    assert not [word for text in ("Zor", "ZOR", "zor") for word in reopened.suggest(text) if "blax" in word.lower()]
    assert "you" not in reopened.suggest("thank ")
    assert "friend" in reopened.suggest("frie")
    assert b"zorblax" not in stored("profile")
    reopened.reset()
    assert reopened.suggest("thank ")[0] == "you"
    assert b"friend" not in stored("profile")


def test_a_line_that_is_taken_back_leaves_nothing_and_a_secret_is_still_awaited(small_run):
    keyboard = Keyboard.load(small_run, "profile")
    keyboard.learn("hello")
    keyboard.learn("Zorblax meets Zorblax 🦔")
    keyboard.unlearn()
    assert (keyboard.profile.messages(), keyboard.emoji("Zorblax")) == (["hello"], [])
    assert b"zorblax" not in stored("profile")
    keyboard.learn("the password is")
    keyboard.learn("correct horse battery")
    keyboard.unlearn()
    assert keyboard.learn("correct horse battery").kept == []


def test_a_word_that_stood_only_in_an_address_is_forgotten_too(small_run):
    keyboard = Keyboard.load(small_run, "profile")
    keyboard.learn("see #zorblax now")
    keyboard.forget("zorblax")
    assert b"zorblax" not in stored("profile")


def test_a_profile_is_private_and_refuses_a_damaged_file(small_run):
    Keyboard.load(small_run, "profile").learn("hello")
    assert {path.stat().st_mode & 0o077 for path in (Path("profile"), *Path("profile").iterdir())} == {0}
    Path("profile/profile.sqlite").write_bytes(b"damaged" * 99)
    with pytest.raises(InputError, match="Can't read the profile"):
        Keyboard.load(small_run, "profile")
    assert stored("profile") == b"damaged" * 99


def test_two_writers_killed_in_mid_write_lose_nothing_that_they_had_learned(small_run, programs):
    script = """
import fedkeys, sys, time
keyboard = fedkeys.Keyboard.load(sys.argv[1], "profile")
for _ in range(100_000):
    keyboard.learn(sys.argv[2])
    print(flush=True)
    time.sleep(0.001)"""
    writers = {name: programs.start(sys.executable, "-c", script, small_run, name) for name in ("Quimby", "Zorblax")}
    wait_until(lambda: all(writer.output.count("\n") > 20 for writer in writers.values()))
    for writer in writers.values():
        assert writer.poll() is None
        writer.die()
    keyboard = Keyboard.load(small_run, "profile")
    for name, writer in writers.items():
        assert Profile(Path("profile")).messages().count(name) - len(writer.output) in (0, 1)
        assert keyboard.suggest(name[:2])[0] == name


def test_fine_tuning_is_kept_only_if_the_newest_lines_score_better(small_run):
    weights = load_weights(small_run / "model.safetensors")
    keyboard = Keyboard.load(small_run, "profile")
    before = keyboard.next_chars("gr")
    keyboard.learn(*["green frogs jump"] * 40, *["thank you so much"] * 10)
    assert not fine_tune(keyboard, weights).kept
    assert keyboard.next_chars("gr") == before
    keyboard.learn(*["green frogs jump"] * 40)
    assert fine_tune(keyboard, weights).kept
    assert Keyboard.load(small_run, "profile").next_chars("gr") == keyboard.next_chars("gr") != before


def test_what_one_keyboard_forgets_another_stops_offering(small_run):
    first, second = Keyboard.load(small_run, "profile"), Keyboard.load(small_run, "profile")
    assert "Quimby" not in second.suggest("Qu")
    first.learn("Quimby", "Quimby", "let's let", "let's let")
    assert "Quimby" in second.suggest("Qu")
    first.forget("quimby", "let's")
    assert "Quimby" not in second.suggest("Qu")
    assert [word for word in second.suggest("le") if word.startswith("let")] == ["let"]


def test_after_a_mark_or_an_emoji_come_the_words_that_would_follow_a_space(keyboard):
    for text in ("I love it 😀", "thanks :)", "hello."):
        assert keyboard.suggest(text) == keyboard.suggest(text + " ")


def test_a_failure_to_erase_traces_gets_a_plain_message():
    profile = Profile(Path("profile"))
    profile.database.execute("PRAGMA query_only = ON")
    with pytest.raises(RunError, match="traces may remain"):
        profile.erase_traces()


def test_damage_deep_in_a_profile_gets_a_plain_message(small_run):
    Keyboard.load(small_run, "profile").learn("hello there")
    with Path("profile/profile.sqlite").open("r+b") as file:
        file.seek(4_096)
        file.write(b"x" * 8_192)
    done = fedkeys("type", small_run, profile="profile", stdin="hel\n")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
