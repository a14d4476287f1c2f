"""The shipped weights, and the runs that start from them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.processes import TINY, metrics
from support.processes import fedkeys as command
from support.reports import report_page

import fedkeys
from fedkeys.config.facts import Facts
from fedkeys.config.file import config_toml, read_config
from fedkeys.config.overriding import overridden
from fedkeys.config.resolve import resolve
from fedkeys.models.inference import OnnxModel
from fedkeys.models.public_start import PUBLIC_WEIGHTS, Start
from fedkeys.models.scores import score_messages
from fedkeys.models.weights import Architecture, flatten, load_weights
from fedkeys.setup.facts import shape_of_start
from fedkeys.view.screen import Screen

MESSAGES = ["What do you want to do this weekend?", "I don't know, maybe something with my family"]
TEXTS = [MESSAGES * 2] * 8
ENGINE = {"broker": "memory", "workers": 1}


def public_score(messages):
    return score_messages(OnnxModel.from_weights(load_weights(PUBLIC_WEIGHTS)), [each.encode() for each in messages])


def resolved(config=None, **settings):
    """Resolve a run of 635 phones."""
    config = config or fedkeys.Config(**settings)
    return resolve(config, Facts(text_sizes=[3_001] * 635, start=shape_of_start(config, Facts()))).stored


def stored(config):
    Path("config.toml").write_bytes(config_toml(config))
    return read_config(Path("config.toml"))


def shown(summary, capsys):
    Screen().summary(summary, "run")
    return capsys.readouterr().out


def test_the_weights_are_the_standard_networks_and_know_everyday_english():
    assert Architecture.of(load_weights(PUBLIC_WEIGHTS)) == Architecture()
    assert PUBLIC_WEIGHTS.stat().st_size < 1_000_000
    assert public_score(MESSAGES).accuracy > 0.6


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({}, None),
        ({"init": "public"}, Start.PUBLIC),
        ({"dp_epsilon": 8}, Start.PUBLIC),
        ({"dp_noise": 1, "algorithm": "fedavg", "corpus": "shakespeare"}, Start.PUBLIC),
        ({"dp_epsilon": 8, "corpus": "ours.csv", "language": "en"}, Start.PUBLIC),
        ({"dp_epsilon": 8, "corpus": "ours.csv", "language": "de"}, None),
        ({"dp_epsilon": 8, "corpus": "ours.csv"}, None),
        ({"dp_epsilon": 8, "hidden": 64}, None),
        ({"dp_epsilon": 8, "preset": "thorough"}, None),
        ({"dp_epsilon": 8, "init": "none"}, Start.NONE),
    ],
)
def test_it_is_chosen_only_for_noise_on_the_standard_network_and_english(settings, start):
    assert resolved(**settings).init is start


def test_the_recipe_follows_the_noise_and_the_fleet_and_gives_way_to_flags():
    always = resolved(dp_epsilon=8, availability="always")
    assert always.rounds * always.cohort <= 635 * always.dp_times < 1.1 * always.rounds * always.cohort
    assert resolved(dp_epsilon=8).cohort < always.cohort  # few phones are online at once
    rates = [resolved(dp_epsilon=epsilon, availability="always").server_lr for epsilon in (0.5, 2)]
    assert rates[0] < rates[1] < always.server_lr
    assert resolved(dp_epsilon=8, dp_fleet=10**6).server_optimizer == "muon" != always.server_optimizer
    own = resolved(dp_epsilon=8, availability="always", rounds=40, fraction=0.2, server_optimizer="adam", deadline=60)
    assert (own.rounds, own.cohort, own.dp_times, own.close) == (40, None, 8, "deadline")
    assert own.server_lr < 0.1


def test_a_presets_availability_holds():
    assert resolved(preset="thorough").availability == "always"


def test_a_coordinator_cannot_know_the_language_and_says_how_to_get_it():
    alone = Facts(simulated=False)
    unknown, english = (resolve(fedkeys.Config(dp_epsilon=8, language=each), alone) for each in (None, "en"))
    assert (unknown.model.init, english.model.init) == (None, Start.PUBLIC)
    assert 'init="public"' in unknown.notes[0]


def test_it_is_never_added_to_a_stored_config():
    plain, released = (
        stored(resolved()),
        stored(fedkeys.Config(**resolved(dp_epsilon=8, init="none").given() | {"init": None})),
    )
    assert resolved(released) == released
    for base, flags in [
        (plain, {"dp_epsilon": 8}),
        (released, {"dp_epsilon": 2}),
        (released, {"server_optimizer": "adam"}),
    ]:
        assert resolved(overridden(base, fedkeys.Config(**flags))).init is Start.NONE


def test_a_run_named_public_wins_when_it_is_named_but_never_stands_in_unasked(small_run):
    earlier = resolved(dp_epsilon=8)
    Path("public").mkdir()
    assert fedkeys.Config(init="public").init is Start.PUBLIC  # a web site's folder is no run
    shutil.copytree(small_run, "public", dirs_exist_ok=True)
    assert fedkeys.Config(init="public").init == str(Path("public").absolute())
    assert resolved(dp_epsilon=8).init is resolved(stored(earlier)).init is Start.PUBLIC


def test_another_network_cannot_start_from_it():
    with pytest.raises(fedkeys.InputError, match="hidden is 64, but the public start has 256"):
        resolved(init="public", hidden=64)


def test_a_private_result_stands_beside_the_starts_own_score(capsys):
    summary = fedkeys.simulate(fedkeys.Config(**ENGINE, dp_epsilon=8, language="en", rounds=2), texts=TEXTS)
    alone = public_score(MESSAGES[1:])
    assert summary.start["bits_per_char"] == pytest.approx(alone.bits_per_char, abs=0.02)
    assert summary.bits_per_char == pytest.approx(alone.bits_per_char, abs=0.1)  # eight phones' noise ruins nothing
    assert (
        f"{summary.start['accuracy']:.1%} and {summary.start['bits_per_char']:.2f} bits for the public start"
        in shown(summary, capsys)
    )
    assert "Before round 1" in report_page(summary.folder)


def test_a_study_has_the_noise_of_its_larger_fleet_and_says_that_it_protects_nobody(capsys):
    one_round = (
        TINY
        | ENGINE
        | {"algorithm": "fedavg", "rounds": 1, "hidden": 32, "devices": 30, "cohort": 6, "max_examples": 5}
    )
    study, faint = (fedkeys.simulate(fedkeys.Config(**one_round, dp_noise=z, dp_fleet=3_000)) for z in (40, 0.001))
    noise = np.subtract(*(flatten(load_weights(run.folder / "model.safetensors")) for run in (study, faint)))
    assert noise.std() == pytest.approx(40 * study.privacy["clip_norm"] / 600, rel=0.03)
    assert metrics(study.folder)[0]["epsilon"] is None
    assert "this run is a study, and protects nobody. Among 3,000 phones" in shown(study, capsys)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dp_fleet": 10**6}, "applies only with noise"),
        ({"dp_epsilon": 8, "dp_fleet": 600}, "larger fleet than the 635"),
    ],
)
def test_a_study_needs_noise_and_a_larger_fleet(settings, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        resolved(**settings)


def test_with_no_run_at_all_type_uses_it_and_says_so():
    finished = command("type", stdin="thank yo\n")
    assert "you" in finished.stdout.split()
    assert "this is the public start" in finished.stderr
    assert "you" in command("suggest", "public", "thank yo").stdout.split()


def test_a_few_lines_do_not_ruin_a_trained_start(programs, broker):
    Path("few.csv").write_text("person,text\nme,lol ok\nme,brb zoom call\nme,k thx\n")
    programs.fedkeys("spawn", corpus="few.csv", workers=1, dropout_rate=0, broker=broker)
    programs.fedkeys("coordinator", init="public", rounds=5, broker=broker, out="run").ends_with(0)
    strangers = [each.encode() for text in list(fedkeys.load_texts().values())[:20] for each in text.held_out[:5]]
    before, after = (
        score_messages(OnnxModel.from_weights(load_weights(file)), strangers)
        for file in (PUBLIC_WEIGHTS, Path("run/model.safetensors"))
    )
    assert sum(each["reported"] for each in metrics("run")) == 5
    assert after.accuracy > before.accuracy - 0.01
