"""`--algorithm` and `--network` as `module:name`: in worker processes, after a kill, and in separate fleets."""

import runpy
from pathlib import Path

import pytest
from support.federation import Federation
from support.processes import fedkeys as command
from support.processes import metrics, summary, wait_until
from support.screen import Screen
from support.small_fleet import ANY_NETWORK, FLEET, LEARNING, SMALL, small

import fedkeys
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.device_sim.training.own_code import OwnCode

OWN = "scaffold:SCAFFOLD"


def test_scaffold_as_an_outside_script_gives_the_built_in_weights_wherever_it_runs(programs, mosquitto):
    assert len(Path("scaffold.py").read_text(encoding="utf-8").splitlines()) <= 60
    expected = fedkeys.simulate(small(algorithm="scaffold")).weights_sha256
    assert fedkeys.simulate(small(algorithm="fedavg", weighting="uniform")).weights_sha256 != expected
    assert runpy.run_path("scaffold.py")["main"](small(workers=2)).weights_sha256 == expected

    settings = SMALL | {"workers": 2, "broker": "mosquitto"}
    programs.frozen_after(5, "run", **settings, algorithm=OWN, out="run").die()
    programs.fedkeys("run", "--resume", algorithm=OWN, out="run").says("round 8").ends_with(0)
    assert summary("run")["weights_sha256"] == expected


def test_a_sweep_takes_ones_own_algorithm_by_name_and_as_an_object():
    rows = fedkeys.sweep(small(out="named"), vary={"algorithm": ["scaffold", OWN]})
    rows += fedkeys.sweep(small(out="given"), algorithm=runpy.run_path("scaffold.py")["SCAFFOLD"])
    assert [row["weights_sha256"] for row in rows] == [rows[0]["weights_sha256"]] * 3


def test_nothing_that_a_file_names_is_imported():
    fedkeys.simulate(small(algorithm=OWN, rounds=1, out="run"))
    Path("scaffold.py").write_text("open('imported', 'w')")
    Path("mine.toml").write_text("network = 'scaffold:Net'")
    for arguments, flag in [
        (("run", "--resume", "--out", "run"), f"--algorithm {OWN}"),
        (("run", "--config", "run/config.toml"), f"--algorithm {OWN}"),
        (("sweep", "--config", "run/config.toml", "--seeds", "2", "--out", "many"), f"--algorithm {OWN}"),
        (("coordinator", "--config", "mine.toml"), "--network scaffold:Net"),
    ]:
        refused = command(*arguments)
        assert (refused.returncode, f"give {flag} yourself" in refused.stderr) == (2, True), refused.stderr
    assert command("report", "run").returncode == 0
    assert not Path("imported").exists()


def test_nothing_that_a_message_names_is_imported():
    Path("scaffold.py").write_text("open('imported', 'w')")
    code = OwnCode(folders=(str(Path.cwd()),))
    with pytest.raises(ProtocolError, match="wrong_type"):
        code.algorithm_for(OWN)
    assert code.network_for(OWN) is None and not Path("imported").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algorithm": "scaffold.SCAFFOLD"}, "MODULE:NAME"),
        ({"algorithm": "__main__:MINE"}, "MODULE:NAME"),
        ({"algorithm": "absent.too:MINE"}, "no module absent.too"),
        ({"algorithm": "scaffold.py:SCAFFOLD"}, "without its .py"),
        ({"algorithm": "scaffold:MINE"}, "scaffold.py defines no MINE"),
        ({"algorithm": "scaffold:broadcast"}, "must name a fedkeys.Algorithm"),
        ({"network": "scaffold:SCAFFOLD"}, "must name a class or a function"),
        ({"network": "transformer:Transformer"}, "embedding would have no effect"),
    ],
)
def test_a_wrong_name_is_told_why(settings, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        fedkeys.simulate(small(**settings))


def test_an_error_in_a_worker_names_the_line_of_ones_own_code():
    Path("mine.py").write_text("import fedkeys\nMINE = fedkeys.Algorithm(client_update=lambda task: task.state['c'])")
    with pytest.raises(fedkeys.RunError, match=r"mine.py, line 2, in <lambda>: KeyError: 'c'"):
        fedkeys.simulate(small(algorithm="mine:MINE"))


def test_the_transformer_learns_in_a_worker_process_as_in_the_scripts_threads():
    config = ANY_NETWORK | {"server_lr": 0.02}
    by_name = fedkeys.simulate(fedkeys.Config(**config, network="transformer:Transformer"))
    assert runpy.run_path("transformer.py")["main"](fedkeys.Config(**config)).weights_sha256 == by_name.weights_sha256
    assert by_name.bits_per_char < 5


def test_the_keyboard_fine_tunes_ones_own_network_once_it_is_named():
    run = fedkeys.simulate(fedkeys.Config(**ANY_NETWORK | {"rounds": 1}, network="transformer:Transformer")).folder
    with Screen("type", run, profile="me") as screen:
        screen.shows("Tab")
        screen.type("the quick brown fox\r" * 12 + "/train\r").shows("--network")
        screen.leave()
    with Screen("type", run, profile="me", network="transformer:Transformer") as screen:
        screen.shows("Tab")
        screen.type("/train\r").shows("Kept: your newest lines")
        screen.leave()


def test_only_phones_that_can_run_the_algorithm_are_invited():
    federation = Federation("ab", name="ditto")
    old, new = federation.phones.values()
    new.can_run = ("ditto",)
    federation.phone_does("b", new.check_in(0))
    federation.open_round()
    assert (list(federation.work), old.lacks, new.lacks) == (["b"], ("ditto",), ())


def test_a_phone_that_missed_its_outcome_is_told_which_state_counts():
    federation = Federation("a", name="ditto")
    phone = federation.phones["a"]
    phone.can_run = ("ditto",)
    federation.phone_does("a", phone.check_in(0))
    first = federation.open_round().work["a"].invite
    federation.finish("a", federation.result("a", 1.0))
    while not federation.records:
        federation.deliver()
    federation.in_flight.clear()
    assert (first.last_accepted, phone.outcome) == (None, None)
    assert federation.open_round().work["a"].invite.last_accepted == first.assignment


COUNTING = """
import fedkeys, pathlib

def client_update(task):
    count = task.state.get("count", 0)
    return fedkeys.LocalResult(task.gradient(task.model, task.batches[0]), {"count": count}, {"count": count + 1})

def broadcast(round):
    with open("counts.txt", "a") as file:
        print(int(round.extras["count"]), file=file)
    return {}

MINE = fedkeys.Algorithm(client_update=client_update, extra_shapes=lambda _: {"count": ()}, broadcast=broadcast)
"""


def test_a_separate_fleet_runs_only_what_it_was_given_and_keeps_its_states_through_a_kill(
    programs, broker, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("mine.py").write_text(COUNTING)
    code = {"algorithm": "mine:MINE", "network": "transformer:Transformer", "broker": broker}
    phone = FLEET | {"devices": 1, "dropout_rate": 0, "kernel": "torch"}
    settings = LEARNING | {"rounds": 10**6, "server_lr": 1e-6, "deadline": 100, "pause": 0.2}
    coordinator = programs.fedkeys("coordinator", **settings, **code, out="run").says("that can run mine:MINE and")
    programs.fedkeys("spawn", **phone, broker=broker).says("needs phones that can run mine:MINE").ends_with(2)
    assert not metrics("run")

    def counts():
        return [int(line) for line in Path("counts.txt").read_text().split()] if Path("counts.txt").exists() else []

    for _ in range(2):
        fleet, enough = programs.fedkeys("spawn", **phone, **code), len(counts()) + 3
        wait_until(lambda enough=enough: len(counts()) >= enough, lambda fleet=fleet: fleet.output + coordinator.output)
        fleet.die()
    assert counts() == list(range(len(counts())))


def test_a_keyboard_contributes_with_the_code_that_it_was_given_and_a_reset_wipes_its_state(programs, broker):
    Path("mine.py").write_text(COUNTING)
    code = {"algorithm": "mine:MINE", "network": "transformer:Transformer", "broker": broker}
    coordinator = programs.fedkeys("coordinator", rounds=3, server_lr=1e-6, deadline=100, **code, out="run")
    programs.fedkeys("type", broker=broker).says("network is 'transformer:Transformer'").die()
    with Screen("type", "--contribute", "--no-require-masks", profile="me", **code) as screen:
        screen.shows("model of round 0")
        screen.type("one line\r").shows("averaged in round 1")
        screen.type("another line\r").shows("averaged in round 2")
        screen.type("/reset\ryes\ra new start\r").shows("averaged in round 3")
        screen.leave()
    coordinator.ends_with(0)
    assert Path("counts.txt").read_text().split() == ["0", "1", "0"]
