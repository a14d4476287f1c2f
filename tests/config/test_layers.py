"""Defaults come in layers, and a setting that nothing would read is refused by name."""

from pathlib import Path

import pytest
from support.processes import TINY, fedkeys

from fedkeys import Config, InputError, Task, simulate
from fedkeys.aggregators import AGGREGATORS
from fedkeys.aggregators.held import Held
from fedkeys.cli import app
from fedkeys.config.facts import Facts
from fedkeys.config.file import config_toml, read_config
from fedkeys.config.overriding import overridden
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve
from fedkeys.models.weights import Architecture

SMALL = TINY | {"rounds": 1, "max_examples": 5, "broker": "memory"}
FLEET = Facts(text_sizes=[3_000] * 635)


@pytest.mark.parametrize(
    ("unread", "beside"),
    [
        ({"proximal": 0.1}, {}),
        ({"proximal": 0.1}, {"algorithm": "fedsgd"}),
        ({"deadline": 5}, {"close": "all"}),
        ({"pause": 5}, {"close": "buffered"}),
        ({"epochs": 3}, {"close": "timed", "deadline": 30}),
        ({"correct": "rates"}, {"aggregator": "median"}),
        ({"weighting": "uniform"}, {"aggregator": "krum"}),
        ({"trim": 0.1}, {}),
        ({"fault": "noise"}, {}),
        ({"forget_bias": 1}, {"init": "public"}),
        ({"init_gain": 2}, {"init": "public"}),
        ({"dp_gap": 2}, {}),
        ({"encoding": "cp1252"}, {}),
        ({"username": "me"}, {}),
    ],
    ids=str,
)
def test_a_setting_that_would_change_nothing_is_refused(unread, beside):
    facts = Facts(text_sizes=FLEET.text_sizes, start=Architecture() if "init" in beside else None)
    resolve(Config(**beside), facts)
    with pytest.raises(InputError, match=f"^{next(iter(unread))} would have no effect. It applies only "):
        resolve(Config(**unread, **beside), facts)


def test_a_weighting_is_refused_beside_an_aggregator_that_ignores_weights():
    with pytest.raises(InputError, match="median ignores weights"):
        resolve(Config(aggregator="median"), Facts(Parts.of(weighting=lambda _: 1), text_sizes=FLEET.text_sizes))


@pytest.mark.parametrize("privacy", [{"secure": True}, {"dp_noise": 1}])
def test_a_new_aggregator_is_refused_under_masks_and_noise_without_being_listed(privacy, monkeypatch):
    monkeypatch.setitem(AGGREGATORS, "median", lambda _: Held(print, "The newest"))
    with pytest.raises(InputError, match=r"^The newest "):
        resolve(Config(aggregator="median", **privacy), FLEET)


def test_a_message_names_a_setting_as_it_was_written():
    Path("mine.toml").write_text("trim = 0.1\n")
    assert "Error: --trim would have" in fedkeys("run", **SMALL, trim=0.1).stderr
    assert "Error: trim (in mine.toml) would have" in fedkeys("run", **SMALL, config="mine.toml").stderr


def test_a_runs_config_says_where_each_value_came_from_and_repeats_the_run():
    first = simulate(Config(**SMALL, out="first"))
    lines = Path("first/config.toml").read_text().splitlines()
    assert {"rounds = 1  # given", 'server_optimizer = "muon"  # algorithm', "seed = 0  # common"} <= set(lines)
    assert fedkeys("run", config="first/config.toml", out="again").returncode == 0
    assert simulate(Config(out="again", resume=True)).weights_sha256 == first.weights_sha256
    assert fedkeys("run", config="first/config.toml", close="all", aggregator="median").returncode == 0


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("released/*/*/config.toml")), ids=str)
def test_the_config_of_a_released_run_is_refused_for_nothing_that_it_spells_out(path):
    simulated = path.parent.name != "deployed"
    config = overridden(read_config(path), Config(), simulated=simulated)
    settings = resolve(config, FLEET if simulated else Facts(simulated=False))
    assert settings.plan.rounds == read_config(path).rounds


def test_a_truncated_config_is_named():
    simulate(Config(**SMALL, out="run"))
    path = Path("run/config.toml")
    whole = path.read_text()
    for end in (whole.index("muon"), whole.index("hidden"), 0):
        path.write_text(whole[:end])
        with pytest.raises(InputError, match=r"run/config\.toml"):
            simulate(Config(out="run", resume=True, rounds=2))


def test_what_suits_a_cohort_is_the_same_whether_it_is_a_number_or_a_fraction():
    def rounds(**settings):
        return resolve(Config(corpus="mine.csv", **settings), Facts(text_sizes=[2_000] * 40)).plan.rounds

    assert rounds(fraction=0.1) == rounds(cohort=4) < rounds(cohort=1)


@pytest.mark.parametrize(
    ("settings", "defence"),
    [({}, "clip"), ({"algorithm": "scaffold"}, "clip"), ({"secure": True}, "none"), ({"dp_noise": 1}, "none")],
)
def test_a_coordinator_defends_wherever_it_sees_single_reports_and_a_simulation_does_not(settings, defence):
    assert resolve(Config(**settings), Facts(simulated=False)).stored.defence == defence
    assert resolve(Config(**settings), FLEET).stored.defence == "none"


@pytest.mark.parametrize(
    "part", ["aggregate", "weighting", "server_step", "server_lr", "local_work", "loss", "measure"]
)
def test_a_part_of_training_is_refused_beside_a_count(part):
    task = Task(start={"n": 0}, on_phone=lambda *_: {"n": 1}, apply=lambda *given: given[1], bound=1)
    resolve(Config(), Facts(Parts.of(task=task, selection=print), text_sizes=FLEET.text_sizes))
    with pytest.raises(InputError, match=f"^{part} is for training"):
        simulate(Config(workers=1), task=task, texts=[["a", "b"]], **{part: print})


def test_the_thorough_preset_has_its_rounds_for_a_coordinator_and_on_own_text():
    assert resolve(Config(preset="thorough"), Facts(simulated=False)).plan.rounds == 700
    assert resolve(Config(preset="thorough", corpus="mine.csv"), Facts(text_sizes=[900] * 5)).plan.rounds == 700


def test_noise_over_a_plain_runs_config_gets_the_recipe_that_it_gets_without_the_file():
    facts = Facts(text_sizes=FLEET.text_sizes, start=Architecture())
    plain, noise = resolve(Config(init="public"), facts).stored, Config(dp_epsilon=8)
    assert resolve(overridden(plain, noise), facts).stored == resolve(noise, facts).stored


@pytest.mark.parametrize(("facts", "kept"), [(Facts(simulated=False), True), (FLEET, False)])
def test_a_fleet_finds_the_broker_in_a_coordinators_config_and_not_in_a_simulations(facts, kept, monkeypatch):
    url, configs = "mqtt://127.0.0.1:1", []
    Path("stored.toml").write_bytes(config_toml(resolve(Config(broker=url, username="me"), facts).stored))

    async def spawn(config, *_, **__):
        configs.append(config)

    monkeypatch.setattr("fedkeys.deployment.fleet.spawn", spawn)
    monkeypatch.setattr("fedkeys.cli.flags.name_flags", lambda in_files: None)
    app(["spawn", "--config", "stored.toml"], standalone_mode=False)
    assert (configs[0].broker, configs[0].username) == (url if kept else None, "me")


def test_a_resume_takes_the_settings_that_its_run_began_with():
    settings = SMALL | {"trim": 0, "dp_repeatable": False, "out": "run"}
    simulate(Config(**settings))
    assert simulate(Config(**settings | {"rounds": 2}, resume=True)).rounds == 2
