"""The real REPL, through a pseudo-terminal."""

import shutil
from pathlib import Path

from support.processes import fedkeys
from support.screen import Screen

from fedkeys import Keyboard
from fedkeys.keyboard.profile import Profile

TAB, SECOND, THIRD, BACKSPACE, LEFT, CLEAR = "\t", "\x0e", "\x14", "\x7f", "\x1b[D", "\x01\x0b"
RIGHT, UP = "\x1b[C", "\x1b[A"


def test_type_accept_undo_forget_restart_and_find_it_remembered(small_run):
    twin = Keyboard.load(small_run)
    twin.learn("thank you!")
    second, third = twin.suggest("how are ")[1:]
    with Screen("type", small_run) as screen:
        screen.shows("Tab", "Ctrl-N", "Ctrl-T", " ms")
        screen.type("/autocorrect\r").shows("are off")
        screen.type("thank ").shows("> thank you\n", "Tab you", "next: y")
        screen.type(TAB).shows("> thank you so\n", " 3 keys saved")
        screen.type(BACKSPACE).shows("> thank you\n", " 0 keys saved")
        screen.type(TAB + "!\r").shows("> thank you!\n")
        screen.type(f"/incognito\rhow are {SECOND}{BACKSPACE}{THIRD}.\r").shows(f"> how are {third}.\n")
        screen.type(f"how are {SECOND}\r/incognito\r").shows(f"> how are {second}\n", "Learning again")
        screen.type("ask Zorblax\rask Quimby\rZorblax and Quimby\r").shows("> Zorblax and Quimby\n")
        screen.type("Zo").shows("Tab Zorblax*")
        screen.type(CLEAR + "/forget quimby\r").shows("Forgotten, for good: Quimby")
        screen.type("/incognito\rXanadu Xanadu\r").shows("· incognito", "> Xanadu Xanadu")
        screen.leave()
    with Screen("type", small_run) as screen:
        screen.shows("Tab", "· incognito", "no autocorrect")
        screen.type("Zo").shows("Tab Zorblax*")
        screen.type(CLEAR + "/filter\r").shows("The filter is off")
        assert "fuck" in fedkeys("type", small_run, stdin="what the \n").stdout
        screen.type(CLEAR + "/help\r").shows("/train", "/forget", "/incognito", "/reset", "--learn-from")
        screen.type("/reset Quimby\r").shows("nothing was done")
        screen.type("/train\r").shows("Training takes 10 lines")
        zorblax, quimby, xanadu, _ = fedkeys("type", small_run, stdin="Zo\nQui\nXan\n").stdout.split("\n")
        assert ("Zorblax" in zorblax, "Quimby" in quimby, "Xanadu" in xanadu) == (True, False, False)
        assert "Zorblax" not in fedkeys("type", small_run, "--shared-only", stdin="Zo\n").stdout
        screen.type("/reset\r").shows("yes or no")
        screen.type("no\r").shows("Nothing was wiped")
        assert "Zorblax" in fedkeys("type", small_run, stdin="Zo\n").stdout
        screen.type("/reset\ryes\r").shows("The profile is wiped")
        screen.leave()
    assert "Zorblax" not in fedkeys("type", small_run, stdin="Zo\n").stdout


def test_autocorrect_shows_its_change_and_learns_a_word_only_when_it_is_undone(small_run):
    with Screen("type", small_run, language="en", profile="me") as screen:
        screen.shows("Tab")
        screen.type("i saw teh ").shows("> I saw the ", "teh → the (Backspace undoes it)")
        screen.type("wierd ").shows("wierd → weird")
        screen.type(BACKSPACE + " cat\r")
        screen.shows("> I saw the wierd cat\n", "Added to your words: wierd.")
        screen.type("so wierd of teh dog\r").shows("> So wierd of the dog\n")
        screen.type("/ad").shows("make this word yours")
        screen.type(TAB + "Zorblax\r/words\r")
        screen.shows("Your words: wierd, Zorblax.")
        screen.type("my password is adn " + BACKSPACE + "\r").shows("That line may hold a secret")
        screen.type(UP * 4).shows("It was not learned.\n> So wierd of the dog")
        screen.type(CLEAR + "an umbrel").shows("Tab umbrella")
        screen.type(RIGHT + "!\r").shows("> An umbrella!\n")
        screen.leave()
    assert not [typo for typo in (b"teh", b"adn") if typo in Path("me/profile.sqlite").read_bytes()]


def test_enter_corrects_and_can_be_undone_and_emoji_have_their_own_place(small_run):
    with Screen("type", small_run, language="en", profile="me") as screen:
        screen.shows("Tab")
        screen.type("see you tomorow\r" * 2).shows("> See you tomorrow\n" * 2, "tomorow → tomorrow (Backspace undoes")
        screen.type("so wierd\r" + BACKSPACE + "\r").shows("Taken back.\n> So wierd\nAdded to your words: wierd.")
        screen.type("call you form work ").shows("> Call you from work", "form → from (Backspace undoes it)")
        screen.type(BACKSPACE + "\rpizza").shows("Ctrl-O 🍕")
        screen.type("\x0f:birthd").shows("Tab 🎂")
        screen.type(TAB + "\r\x1b[200~" + "thank you " * 100_000 + "\x1b[201~teh ").shows("thank you the ")
        screen.type("\r").shows("too long to have been typed")
        screen.leave()
    assert Profile(Path("me")).messages() == [
        *["See you tomorrow"] * 2,
        "So wierd",
        "Call you form work",
        "Pizza 🍕 🎂",
    ]


def test_pasting_wide_characters_and_editing_in_mid_line_with_no_profile(small_run):
    with Screen("type", small_run, "--shared-only") as screen:
        screen.shows("shared only")
        screen.type(f"\x1b[200~thank yp\n日本 é 😀\x1b[201~{LEFT * 8}{TAB}\r").shows("> thank you 日本 é 😀\n")
        screen.leave()
    assert not Path("data").exists()


def test_the_newest_run_is_the_default_and_none_is_explained(small_run):
    none = fedkeys("type")
    assert none.returncode == 0
    assert "public start" in none.stderr
    assert "fedkeys run" in none.stderr
    shutil.copytree(small_run, "runs/only")
    piped = fedkeys("type", stdin="thank \r\nhow are y\n")
    assert "runs/only" in piped.stderr
    assert [line.split()[0] for line in piped.stdout.splitlines()] == ["you", "you"]
    assert fedkeys("suggest", "thank ").stdout.split()[0] == "you"
    assert "Give the TEXT too" in fedkeys("suggest", "runs/only").stderr
