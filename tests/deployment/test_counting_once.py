"""A private run counts each person once, however their phones come and go."""

import re
from pathlib import Path

from support.processes import NETWORK, metrics, summary
from support.screen import Screen

PRIVATE = NETWORK | {"dp_noise": 0.01, "dp_times": 1, "dp_gap": 1, "max_examples": 5}
FLEET = {"corpus": "people.csv", "workers": 1, "dropout_rate": 0, "availability": "always"}


def write_people(count):
    """Each has another amount of text, by which a round shows who trained."""
    rows = [f"p{person},{'word ' * (8 + person)}{line}\n" for person in range(count) for line in range(5)]
    Path("people.csv").write_text("person,text\n" + "".join(rows))


def test_fleets_with_different_seeds_give_each_person_one_phone(programs, broker):
    write_people(6)
    fleets = [
        programs.fedkeys("spawn", **FLEET, devices=6, shard=f"{seed}/2", seed=seed, broker=broker) for seed in (1, 2)
    ]
    for fleet in fleets:
        fleet.says("This fleet has 3 phones")
    one_by_one = PRIVATE | {"cohort": 1, "over_select": 1, "rounds": 6}
    programs.fedkeys("coordinator", **one_by_one, broker=broker, out="run").ends_with(0)
    amounts = [each["chars_trained"] for each in metrics("run")]
    assert len(set(amounts) - {0}) == 6


def test_a_fleet_that_comes_back_with_other_text_is_refused(programs, broker):
    write_people(6)
    coordinator = programs.fedkeys("coordinator", **PRIVATE, rounds=2, pause=1_000, broker=broker, out="run")
    first = programs.fedkeys("spawn", **FLEET, broker=broker)
    coordinator.says("round 1:")
    first.die()
    write_people(7)
    programs.fedkeys("spawn", **FLEET, broker=broker).says("a person could count on two phones").ends_with(2)
    write_people(6)
    programs.fedkeys("spawn", **FLEET, seed=3, broker=broker).says("6 idle")


def test_a_keyboard_is_the_same_phone_at_each_start_and_only_one_has_its_name(programs, broker):
    coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=2, broker=broker, out="run")
    contribute, names = ("type", "--contribute", "--no-require-masks"), set()
    for number in (1, 2):
        with Screen(*contribute, profile=f"profile-{number}", broker=broker) as screen:
            names.add(re.search(r"keyboard-\w+", screen.shows("Masks"))[0])
            with Screen(*contribute, "--shared-only", broker=broker) as second:
                second.shows("Another keyboard of yours is contributing")
            screen.type("hello\r").shows(f"averaged in round {number}")
            screen.leave()
    coordinator.ends_with(0)
    assert len(names) == summary("run")["phones_averaged"] == 1
