"""The dictionary beside the network, and autocorrect. The small network knows next to none of these words."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedkeys import InputError, Keyboard
from fedkeys.keyboard import word_lists
from fedkeys.models.words import WORD, split_last_word


@pytest.fixture
def keyboard(small_run):
    return Keyboard.load(small_run, language="en")


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("an umbr", "umbrella"),
        ("please downl", "download"),
        ("on thurs", "Thursday"),
        ("EVERYO", "EVERYONE"),
        ("an unbrel", "umbrella"),
        ("thank ", "you"),
        ("привет м", "мир"),
    ],
)
def test_the_best_word(keyboard, text, word):
    assert keyboard.suggest(text)[0] == word


def test_nothing_is_offered_inside_a_number(keyboard):
    assert keyboard.suggest("at 7p") == keyboard.suggest("the 3r") == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(slip, "thank") for slip in ("rhank", "thsnk", "htank", "thaank")],
        ("neccesary", "necessary"),
        ("Recieve", "Receive"),
        ("dont", "don't"),
        ("itd", "it'd"),
        ("its", "it's"),
        ("hows", "how's"),
        ("TOMOROW", "TOMORROW"),
        ("wierd", "weird"),
        ("aslo", "also"),
        ("juts", "just"),
        ("havezto", "have to"),
        ("i", "I"),
        ("im", "I'm"),
        ("thursday", "Thursday"),
        ("sarah", "Sarah"),
        ("tothe", "to the"),
        ("TEH", "THE"),
        ("THe", "The"),
    ],
)
def test_typos_are_corrected(keyboard, typed, meant):
    assert keyboard.correct(f"Oh. {typed}") == f"Oh. {meant}"


@pytest.mark.parametrize(
    "text",
    [
        *("I feel ill", "we were", "it has its", "the colour", "their behaviors", "in may", "ask Zorblax", "a café"),
        *(
            "lol",
            "thx",
            "sooo",
            "hahaha",
            "at 7pm",
            "4teh",
            "www.exmaple",
            "@jhon",
            "foo_teh",
            "`teh",
            "tehValue",
        ),
        *("", "teh ", "teh!"),
        *("i am afk", "ok omw", "happy bday", "hmu", "wyd", "tysm", "say hi to Mei", "ask raj", "it is Mei's"),
        *("my shirt is grey", "the tyre", "ok-ish", "done-ish", "two IDs", "at NASA"),
    ],
)
def test_what_was_meant_is_left_alone(keyboard, text):
    assert keyboard.correct(text) == text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("call you form work", "call you from work"),
        ("Were gonna", "We're gonna"),
        ("I should of been", "I should have been"),
        ("but its true", "but it's true"),
        *[(text, text) for text in ("they were gonna", "fill the form out", "is that your car", "ask Form work")],
        *[(text, text) for text in ("call you #form work", "call you form, work", "call you form ", "work", "")],
    ],
)
def test_the_word_before_is_mended_once_the_next_is_known(keyboard, typed, meant):
    assert keyboard.revise(typed) == meant


def test_french_elisions_are_kept_and_mended(small_run):
    keyboard = Keyboard.load(small_run, language="fr")
    typed = ("d'aujourd'hui", "l’eau", "dune", "cest", "jai")
    assert list(map(keyboard.correct, typed)) == ["d'aujourd'hui", "l’eau", "dune", "c'est", "j'ai"]


def test_emoji_go_by_the_keyboards_language_and_are_found_by_english_names_too(small_run):
    keyboard = Keyboard.load(small_run, language="fr")
    assert [keyboard.emoji(text) for text in ("un hérisson", ":hériss", ":hedgeh", "hedgehog")] == [*[["🦔"]] * 3, []]


def test_pieces_of_addresses_and_tags_become_no_words(keyboard):
    keyboard.learn(*["see teh.io/a", "so #teh", "ask @teh"] * 2)
    assert keyboard.correct("I saw teh") == "I saw the"
    assert "teh" not in keyboard.own_words()


@pytest.mark.parametrize(
    ("text", "emoji"),
    [
        *[(text, "🍕") for text in ("pizza", "Pizza! ", "two pizzas", "so :piz")],
        *[("happy birthday ", "🎂"), ("thanks", "🙏"), (":thumbs_u", "👍"), (":+1", "👍"), (":heart", "❤️")],
        *[(text, None) for text in ("", "with ", "#pizza", "pizza 🍕 ", ":D", "at 10:30", "a:piz", ":qqq", ":__")],
    ],
)
def test_the_best_emoji(keyboard, text, emoji):
    assert keyboard.emoji(text)[:1] == ([emoji] if emoji else [])


def test_the_owners_emoji_come_first_until_they_are_forgotten(small_run):
    Keyboard.load(small_run, "me").learn("👍🏽", "good night Zorblax 🦔", "so 💚")
    keyboard = Keyboard.load(small_run, "me", language="en")
    assert [keyboard.emoji(text)[0] for text in (":thu", ":heart", "hi Zorblax ")] == ["👍🏽", "💚", "🦔"]
    assert all(map(WORD.fullmatch, keyboard.suggest("so ")))
    keyboard.forget("💚", "Zorblax")
    assert (keyboard.emoji(":heart")[0], keyboard.emoji("hi Zorblax ")) == ("❤️", [])


def test_the_context_chooses_between_corrections(keyboard):
    assert [keyboard.correct(f"{before} hoem").split()[-1] for before in ("go", "a love")] == ["home", "poem"]


def test_the_owners_words_are_spared_and_one_typo_is_not_such_a_word(keyboard):
    keyboard.learn("I saw teh cat")
    assert keyboard.suggest("I saw te")[:1] != ["teh"]
    assert (keyboard.suggest("I saw teh")[0], keyboard.correct("I saw teh")) == ("the", "I saw the")
    assert keyboard.correct("a wallot") == "a wallet"
    keyboard.learn("my wallot", "the wallot", "to Zorblax", "from Zorblax")
    assert (keyboard.correct("a wallot"), keyboard.correct("to Zorblsx")) == ("a wallot", "to Zorblax")


def test_a_word_that_only_opened_messages_is_in_lower_case_in_mid_sentence(keyboard):
    keyboard.learn("Umbrella please", "Umbrella please")
    assert keyboard.suggest("bring an umb")[0] == "umbrella"


@pytest.mark.parametrize(
    ("config", "word"),
    [
        ('corpus = "chat"', "download"),
        ('corpus = "chat"\nlanguage = "none"', None),
        ('corpus = "shakespeare"', None),
        ('corpus = "own.csv"\nlanguage = "en"', "download"),
    ],
)
def test_the_language_is_the_runs(small_run, config, word):
    shutil.copytree(small_run, "run")
    Path("run/config.toml").write_text(config)
    assert ("download" in Keyboard.load("run").suggest("downl")) == bool(word)


def test_german_is_not_pulled_towards_english(small_run):
    keyboard = Keyboard.load(small_run, language="de")
    assert keyboard.suggest("viell")[0] == "vielleicht"
    assert [keyboard.correct(word) for word in ("nciht", "i", "wir")] == ["nicht", "i", "wir"]
    with pytest.raises(InputError, match="no dictionary for 'xx'"):
        Keyboard.load(small_run, language="xx")


def test_a_damaged_cache_is_made_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(word_lists, "_OTHER_WORDS", 500)
    made = word_lists.cached_tables("is")
    [cached] = tmp_path.rglob("*.msgpack")
    cached.write_bytes(cached.read_bytes()[:99])
    assert word_lists.cached_tables("is") == made


@settings(max_examples=80)
@given(st.text(max_size=12) | st.text("thank you'’ßİ.", max_size=14))
def test_any_text_gets_whole_words_and_only_its_last_word_is_corrected(small_run, text):
    keyboard = Keyboard.load(small_run, language="en")
    assert all(WORD.fullmatch(word) for word in keyboard.suggest(text))
    before = split_last_word(text)[0]
    assert keyboard.correct(text).startswith(before)
    assert keyboard.correct(before) == before
