"""`fedkeys discover`, and the votes behind it."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from support.processes import fedkeys as command
from support.processes import metrics, summary

import fedkeys
from fedkeys.aggregators.privacy.accounting import gaussian_deviation
from fedkeys.broker.protocol.transfers import clipped
from fedkeys.keyboard.added_words import dictionary_of
from fedkeys.keyboard.word_lists import load_dictionary
from fedkeys.tasks.discovery import TASK, Ballot, first_ballot

RELEASED = Path(__file__).parents[1] / "released"
LEVELS = TASK.defaults["rounds"]
SHARED = {"frendz", "zorbly", "dont", "definately"}
LITTLE_NOISE = {"dp_epsilon": 2_000, "workers": 1}


def found(fleet, noise=0.0, seed=0, language="en"):
    """Run the levels without a federation. The fleet holds each kind of phone, with how many there are of it."""
    arrays, rng = first_ballot(language), np.random.default_rng(seed)
    for _ in range(LEVELS):
        total = sum(count * clipped(TASK.on_phone(arrays, messages)["votes"], TASK.bound) for messages, count in fleet)
        arrays = TASK.apply(arrays, {"votes": total + noise * rng.standard_normal(len(total))}, noise)
    return Ballot.of(arrays).found()


def test_without_noise_three_people_make_a_word_and_two_do_not():
    assert found([(["Zorbly!"], 3), (["so blorpy " * 200], 2), (["the usual words"], 9)]) == {"zorbly": 3}


def test_a_word_that_one_phone_typed_200_times_is_never_found_though_its_prefixes_are_popular():
    fleet = [(["zorbly"], 40), (["zorbl " * 200, "zorblyx " * 200], 1)]
    noise = gaussian_deviation(8, 1e-6) * LEVELS**0.5
    results = [found(fleet, noise, seed) for seed in range(300)]
    assert {word for words in results for word in words} == {"zorbly"}
    assert np.mean([words["zorbly"] for words in results]) == pytest.approx(40, abs=0.3)


def test_a_phone_shares_one_vote_among_its_commonest_words():
    words = [f"{letter}zorb" for letter in "abcdefghijk"]
    messages = [f"{word} " * (20 - place) for place, word in enumerate(words)]
    assert found([(messages, 100)]) == dict.fromkeys(words[:8], round(100 / 8**0.5, 1))


def test_listed_words_and_pieces_of_addresses_get_no_votes():
    typed = "OK tv London's people's https://zorbly.example/blorp me@zorbly.example zorb42 #zorbly (frendz)"
    assert list(found([([typed], 9)])) == ["frendz"]


def test_the_longest_word_has_eleven_letters():
    assert list(found([(["zorblyblorp zorblyblorps"], 9)])) == ["zorblyblorp"]


@pytest.mark.parametrize(
    ("language", "typed", "word"), [("de", "das ist Knörzig", "knörzig"), ("ru", "да Жмырк", "жмырк")]
)
def test_other_languages_have_their_own_letters_and_words(language, typed, word):
    assert found([([typed], 5)], language=language) == {word: 5}


@pytest.fixture
def said():
    rows = [f"p{n},{line}" for n in range(9) for line in ["my frendz dont know", "definately zorbly"] * 5]
    Path("said.csv").write_text("\n".join(["person,text", *["p0,my glorbix is here"] * 200, *rows]))
    return {"corpus": "said.csv", "language": "en"}


def trained(said, **settings):
    small = {"embedding": 4, "hidden": 8, "rounds": 2, "broker": "memory", "workers": 1}
    return fedkeys.simulate(fedkeys.Config(**said, **small, **settings, out="run")).folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def test_the_words_reach_the_keyboard_and_epsilon_adds_up(said):
    run = trained(said, dp_epsilon=3)
    before, stored = fedkeys.Keyboard.load(run), files_in(run)
    ended = command("discover", run, "--json", **LITTLE_NOISE, out="found")
    result = json.loads(ended.stdout)
    assert result == json.loads(Path("found/words.json").read_text())
    assert (set(result["words"]), set(result["run"]["added"])) == (SHARED, {"frendz", "zorbly"})
    assert (result["epsilon"], result["run"]["epsilon"]) == pytest.approx((2_000, 2_003), abs=0.5)
    assert result["run"]["epsilon"] - result["epsilon"] == pytest.approx(3, abs=0.01)
    assert result["run"]["delta"] == 2e-6
    assert summary("found")["secure"]
    assert not [path for path, data in files_in(Path("found")).items() if b"glorb" in data]

    after = fedkeys.Keyboard.load(run)
    assert (before.correct("my frendz"), after.correct("my frendz")) == ("my friends", "my frendz")
    assert ("zorbly" in before.suggest("so zorb"), "zorbly" in after.suggest("so zorb")) == (False, True)
    assert after.correct("so zorvly") == "so zorbly"
    assert (after.correct("I dont"), after.correct("definately")) == ("I don't", "definitely")
    assert "zorbly" in command("type", run, stdin="so zorb\n").stdout
    assert [path.name for path, _ in files_in(run).items() ^ stored.items()] == ["added_words.json"]
    assert (run / "added_words.json").stat().st_mode & 0o077 == 0

    assert "together spend ε = 2003 " in command("discover", run, "--resume", out="found").stdout
    assert "together spend ε = 2004 " in command("discover", run, "--no-secure", dp_epsilon=1, workers=1).stdout
    assert "zorbly" in fedkeys.Keyboard.load(run).suggest("so zorb")


def test_a_separate_fleet_finds_words_for_a_released_run_which_had_no_noise(said, programs, broker):
    run = shutil.copytree(RELEASED / "2/deployed", "run")
    assert "--separate" in command("discover", run).stderr
    fleet = programs.fedkeys("spawn", corpus="said.csv", workers=1, dropout_rate=0, broker=broker)
    fleet.says("This fleet has")
    server = programs.fedkeys("discover", run, "--separate", language="en", dp_epsilon=999, broker=broker, out="found")
    server.reaches(2).send_signal(signal.SIGINT)
    server.says("discover run --separate --resume --out found").ends_with(130)
    server = programs.fedkeys("discover", run, "--separate", "--resume", out="found")
    server.says("No ε holds for that folder").says("dont (a misspelling)").ends_with(0)
    fleet.ends_with(0)
    assert set(json.loads(Path("found/words.json").read_text())["words"]) == SHARED
    assert len(metrics("found")) == LEVELS
    assert "zorbly" in fedkeys.Keyboard.load(run, language="en").suggest("so zorb")


def test_the_words_are_offered_though_the_run_names_no_language(said):
    run = trained({"corpus": said["corpus"]})
    command("discover", run, language="en", **LITTLE_NOISE)
    assert "zorbly" in command("type", run, stdin="so zorb\n").stdout
    assert "zorbly" in command("suggest", run, "so zorb").stdout


def test_what_cannot_work_is_refused_before_any_round(said):
    assert "Give the text's --language" in command("discover", corpus="said.csv").stderr
    assert "said.csv isn't a run's folder" in command("discover", "said.csv", **said).stderr
    run = trained(said)
    for folder, name in ((run, "added_words.json"), (Path("mine"), "words.json")):
        folder.mkdir(exist_ok=True)
        (folder / name).write_text('["my own"]')
    assert "added_words.json is damaged, or isn't" in command("discover", run).stderr
    assert "words.json is in the way" in command("discover", **said, out="mine").stderr
    assert not list(Path("runs").iterdir())


def test_added_words_leave_the_rest_of_the_dictionary_as_it_was():
    words = ["aaaab", "haha", "mmmzorb", "zzzzzorb"]
    addition = {"language": "en", "words": words, "source": {"people": None}}
    Path("added_words.json").write_text(json.dumps({"one": addition, "other": addition | {"language": "de"}}))
    plain, extended = load_dictionary("en"), dictionary_of(Path(), "en")
    assert all(map(extended.is_checked, words))
    assert extended.frequency("haha") >= plain.frequency("haha") > 0
    for context, typed in [("thank ", "y"), ("a ", "lo"), ("new ", "yo"), ("zoo ", "ke"), ("time ", "zo")]:
        assert extended.completions(context, typed, 5)[0] == plain.completions(context, typed, 5)[0]
    assert extended.near("wrold") == plain.near("wrold")
