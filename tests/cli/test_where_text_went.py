"""The summary says that text stayed on the phones only where that is known to be true."""

from dataclasses import replace

import pytest
from support.processes import TINY

import fedkeys
from fedkeys.config.file import read_config
from fedkeys.view.screen import Screen


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "run"
    summary = fedkeys.simulate(fedkeys.Config(**TINY, rounds=1, max_examples=2, broker="memory", out=out))
    return summary, read_config(out / "config.toml")


@pytest.mark.parametrize(
    ("workers", "simulated", "said"),
    [
        ("ray", True, "stayed on the phones"),
        ("ray://head.invalid:10001", True, "went to the workers at ray://head.invalid:10001"),
        (None, False, "never reached the coordinator"),
    ],
)
def test_the_summary_says_where_text_went(finished, capsys, workers, simulated, said):
    summary, config = finished
    with Screen() as screen:
        screen.started(replace(config, workers=workers), None)
        screen.summary(summary, "run", simulated=simulated)
    assert f"text       {said}" in capsys.readouterr().out
