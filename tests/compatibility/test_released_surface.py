"""Programs written against a release keep working. `released/surface.txt` only ever gains lines."""

from pathlib import Path

from support.surface import surface

PROMISED = set((Path(__file__).parents[1] / "released" / "surface.txt").read_text(encoding="utf-8").splitlines())


def needs(lines):
    return {name: set(needed.split()) for name, _, needed in (each.partition(" needs:") for each in lines) if _}


def facts(lines):
    return {each for each in lines if " needs:" not in each}


def test_no_command_flag_name_argument_topic_or_field_is_gone():
    assert sorted(facts(PROMISED) - surface()) == []


def test_nothing_that_could_be_left_out_is_needed_now():
    today = needs(surface())
    assert [name for name, needed in needs(PROMISED).items() if not today[name] <= needed] == []


def test_whatever_is_new_has_been_promised_on_purpose():
    new = (facts(surface()) - PROMISED) | (needs(surface()).keys() - needs(PROMISED).keys())
    assert sorted(new) == [], "Add their lines to tests/released/surface.txt, or make them private."
