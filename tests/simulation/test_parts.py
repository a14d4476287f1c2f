"""`simulate`'s keywords."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.processes import NETWORK, free_port, metrics
from support.processes import fedkeys as command
from support.reports import report_page

import fedkeys
from fedkeys.models.weights import Architecture, initial_weights, load_weights

TEXTS = [["good morning", "see you soon", "thank you"] * 5] * 4
SMALL = fedkeys.Config(**NETWORK, workers=1, rounds=2, broker="memory", dropout_rate=0)


def test_parts_are_replaced_by_keyword():
    summary = fedkeys.simulate(
        SMALL,
        texts=TEXTS,
        availability=lambda phone, _after: (0, math.inf) if phone < 2 else None,
        local_work=lambda number, work: work.replace(learning_rate=np.cos(number / 10), max_examples=5),
        selection=lambda candidates, _count, _rng: candidates[-1:],
        server_step=lambda change, memory, _step: ({name: 0 * each for name, each in change.items()}, memory),
    )
    assert (summary["phones_heard_of"], summary["invited"]) == (2, 2)
    assert summary.replaced == ["availability", "local_work", "selection", "server_step", "texts"]
    for name, tensor in load_weights(summary.folder / "model.safetensors").items():
        np.testing.assert_array_equal(tensor, initial_weights(Architecture(4, 8), 0, gain=2)[name])


def test_selection_and_weighting_see_what_the_phones_reported():
    offered, weighed = [], []
    fedkeys.simulate(
        replace(SMALL, close="all"),
        texts=TEXTS,
        selection=lambda candidates, *_: offered.append(candidates) or candidates[:2],
        weighting=lambda contribution: weighed.append(contribution) or 1,
    )
    losses = {each.phone: each.loss for each in weighed[:2]}
    assert [each.loss for each in offered[0]] == [None] * 4
    assert [each.loss for each in offered[1]] == [losses["phone-0000"], losses["phone-0001"], None, None]
    assert {(each.weight, each.steps, each.staleness) for each in weighed} == {(4 * (13 + 13 + 10), 1, 0)}
    assert {each.text_size for each in offered[0]} == {128}


def test_local_work_varies_the_configs_work_and_the_folder_says_that_it_was_replaced():
    baseline = fedkeys.simulate(replace(SMALL, epochs=2, client_lr=0.5), texts=dict(enumerate(TEXTS)))
    varied = fedkeys.simulate(replace(SMALL, client_lr=0.5), texts=TEXTS, local_work=lambda _, w: w.replace(epochs=2))
    assert varied.weights_sha256 == baseline.weights_sha256
    assert "local_work, texts" in report_page(baseline.folder, varied.folder)
    again = command("run", config=varied.folder / "config.toml")
    assert (again.returncode, "replaced local_work, texts" in again.stderr) == (2, True)


def test_stop_when_is_asked_once_a_round_after_the_scoring_and_the_last_round_is_scored():
    seen = []
    summary = fedkeys.simulate(
        replace(SMALL, rounds=9, eval_every=2),
        texts=TEXTS,
        stop_when=lambda record: seen.append(record.accuracy) or (len(seen) == 3 or None),
    )
    assert [each is not None for each in seen] == [False, True, False]
    assert (summary.rounds, summary.stopped, metrics(summary.folder)[-1]["accuracy"]) == (3, "target", summary.accuracy)


def test_a_run_on_a_scripts_texts_is_not_mistaken_for_one_on_chat():
    refused = command("eval", fedkeys.simulate(SMALL, texts=TEXTS).folder)
    assert (refused.returncode, "--corpus" in refused.stderr) == (2, True)
    with pytest.raises(fedkeys.InputError, match="split would have no effect"):
        fedkeys.simulate(replace(SMALL, split="iid"), texts=TEXTS)


def test_a_replaced_step_starts_from_the_plain_averages_rate_and_not_from_muons():
    own = fedkeys.simulate(SMALL, texts=TEXTS, server_step=lambda change, memory, _step: (change, memory))
    assert own.weights_sha256 == fedkeys.simulate(replace(SMALL, server_optimizer="sgd"), texts=TEXTS).weights_sha256


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ({"local_work": lambda _, work: work.replace(epochs=0)}, "local_work.*epochs"),
        ({"weighting": lambda *_: -1}, "weighting gave -1"),
        ({"weighting": lambda each: 1 / each.weight}, "Only their ratios matter"),
        ({"selection": "random"}, "selection takes a function"),
        ({"selection": lambda *_: ["phone-0000"]}, "selection.*candidates"),
        ({"server_step": lambda change, *_: change}, "two dictionaries"),
        ({"server_step": lambda *_: ({}, {})}, r"direction.* no embedding.weight of shape \(258, 4\)"),
        ({"server_step": lambda change, *_: (change, {"past": [change]})}, "memory"),
        ({"availability": lambda *_: (0, 1)}, r"availability\(\d, 1.0\) gave \(0, 1\)"),
        ({"availability": lambda *_: True}, "availability.*gave True"),
        ({"hardware": lambda _: fedkeys.Hardware(0, 1, 1, 0)}, "speeds above 0"),
        ({"texts": ["one string", "for each phone"]}, "list of two strings"),
        ({"texts": []}, "empty"),
    ],
)
def test_a_mistake_in_a_replaced_part_is_named(part, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        fedkeys.simulate(SMALL, **{"texts": TEXTS} | part)


def test_only_public_errors_come_out():
    with pytest.raises(fedkeys.InputError, match="takes a fedkeys"):
        fedkeys.simulate({"rounds": 1})
    with pytest.raises(fedkeys.InputError, match=r"simulate\(config, weighting="):
        fedkeys.Config(weighting=len)
    with pytest.raises(fedkeys.InputError, match="127"):
        fedkeys.simulate(replace(SMALL, broker=f"mqtt://127.0.0.1:{free_port()}"), texts=TEXTS)
    with pytest.raises(fedkeys.InputError, match="replaced selection"):
        fedkeys.simulate(replace(SMALL, dp_noise=1), texts=TEXTS, selection=lambda phones, *_: phones)
