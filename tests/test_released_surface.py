"""Programs written against a release keep working. `released/surface.txt` only ever gains lines."""

from pathlib import Path

from support.surface import surface

PROMISED = set((Path(__file__).parent / "released" / "surface.txt").read_text(encoding="utf-8").splitlines())


def test_no_command_flag_name_argument_topic_or_field_is_gone_or_newly_needed():
    assert sorted(PROMISED - surface()) == []


def test_whatever_is_new_has_been_promised_on_purpose():
    assert sorted(surface() - PROMISED) == [], "Add these lines to tests/released/surface.txt, or make them private."
