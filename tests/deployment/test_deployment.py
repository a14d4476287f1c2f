"""The parts as separate processes that share only a broker."""

import re
import signal
import sys
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support.processes import NETWORK, PHONES, TINY, fedkeys, free_port, metrics, summary, wait_until
from support.screen import Screen

EXAMPLE_PHONE = Path(__file__).parents[2] / "examples/phone.py"


def test_parts_start_in_any_order_and_end_by_themselves_and_an_old_run_confuses_nobody(programs):
    port = free_port()
    url = f"mqtt://127.0.0.1:{port}"
    fleet = programs.fedkeys("spawn", **PHONES, broker=url).says("Waiting")
    watcher = programs.fedkeys("watch", broker=url).says("Waiting")
    server = programs.fedkeys("broker", port=port).says("listening")
    other_run = programs.fedkeys("coordinator", broker=url, run_id="other", out="other").says("Waiting for phones")
    fleet.says("This fleet has 14 phones"), watcher.says("Waiting for the coordinator")
    for program in (programs.fedkeys("coordinator", **NETWORK, rounds=5, broker=url), fleet, watcher):
        program.ends_with(0)
    [folder] = Path("runs").iterdir()
    assert [(each["round"], each["accuracy"]) for each in metrics(folder)] == [(number, None) for number in range(1, 6)]
    assert f"{summary(folder)['reported']} of this fleet's reports" in fleet.output
    assert "round 5: averaged" in watcher.output
    assert fedkeys("type", stdin="th\n").returncode == 0
    assert not metrics("other")

    # "finished" is still retained on the broker.
    fleet = programs.fedkeys("spawn", **PHONES, broker=url).says("This fleet has")
    programs.fedkeys("coordinator", **NETWORK, target_accuracy=0.05, broker=url, out="again").ends_with(0)
    fleet.ends_with(0)
    assert summary("again")["stopped"] == "target"

    assert "Can't listen on port" in fedkeys("broker", port=port).stderr
    server.send_signal(signal.SIGINT)
    server.ends_with(0)
    other_run.says("Waiting for it").send_signal(signal.SIGINT)
    other_run.ends_with(130)


def test_fleets_share_out_ids_and_never_fight(programs, broker):
    def spawn(**settings):
        return programs.fedkeys("spawn", **PHONES | {"devices": 4} | settings, broker=broker)

    def ids(fleet):
        return re.search(r"phone-(\d+) to phone-(\d+)", fleet.says("This fleet has").output).groups()

    shard = spawn(devices=8, shard="2/2")
    assert ids(shard) == ("0004", "0007")
    assert set(map(ids, [spawn(), spawn()])) == {("0000", "0003"), ("0008", "0011")}
    spawn(devices=8, shard="4/4").says("Another live fleet").ends_with(2)
    shard.die()
    assert ids(spawn(devices=8, shard="2/2")) == ("0004", "0007")


def test_a_second_coordinator_is_turned_away(programs, broker):
    first = programs.fedkeys("coordinator", broker=broker, out="first").says("Waiting for phones")
    programs.fedkeys("coordinator", broker=broker, out="second").says("Another coordinator").ends_with(2)
    programs.fedkeys("run", **TINY, broker=broker, run_id="default").says("Another coordinator").ends_with(2)
    assert first.poll() is None


def test_a_run_that_cannot_go_on_releases_its_fleets(programs, broker):
    fleet = programs.fedkeys("spawn", **PHONES, broker=broker)
    programs.fedkeys("coordinator", **NETWORK, server_lr=1e9, broker=broker).says("--server-lr").ends_with(1)
    fleet.says("has given up").ends_with(1)


def test_a_fleet_frozen_with_its_sockets_open_holds_nothing_up_and_comes_back(programs, broker):
    coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=10**6, deadline=2, broker=broker, out="run")
    fleet = programs.fedkeys("spawn", **PHONES | {"devices": 3}, dropout_rate=0, broker=broker)
    wait_until(lambda: any(each["reported"] for each in metrics("run")))
    fleet.send_signal(signal.SIGSTOP)
    wait_until(lambda: metrics("run")[-1]["online"] == 0, lambda: coordinator.output)
    frozen_at = len(metrics("run"))
    fleet.send_signal(signal.SIGCONT)
    fleet.children("worker")[0].kill()
    wait_until(
        lambda: sum(each["reported"] == 3 for each in metrics("run")[frozen_at:]) > 1, lambda: coordinator.output
    )
    coordinator.send_signal(signal.SIGINT)
    coordinator.ends_with(130)
    fleet.says("The coordinator has stopped")


def test_the_example_phone_takes_part_without_fedkeys(programs):
    assert not re.search(r"^\s*(from|import) fedkeys", EXAMPLE_PHONE.read_text(), re.M)
    Path("said.txt").write_text("hello there\nhello again\n")
    port = free_port()
    broker = f"mqtt://127.0.0.1:{port}"
    programs.fedkeys("broker", port=port).says("logs in as owner")
    phone = programs.start(sys.executable, EXAMPLE_PHONE, "said.txt", port)
    programs.fedkeys("coordinator", rounds=4, layers=2, hidden=128, broker=broker, out="run").ends_with(0)
    phone.says("round 4: averaged").ends_with(0)
    rounds = metrics("run")
    assert [each["reported"] for each in rounds] == [1] * 4
    assert rounds[-1]["train_loss"] < rounds[0]["train_loss"] - 0.3


def test_a_keyboard_takes_the_dictionary_of_the_run_that_it_joins_unless_it_is_given_one(programs, broker):
    programs.fedkeys("coordinator", **NETWORK, language="en", broker=broker, out="run").says("Waiting for phones")
    assert "umbrella" in fedkeys("type", broker=broker, stdin="an umbr\n").stdout
    assert "umbrella" not in fedkeys("type", broker=broker, language="none", stdin="an umbr\n").stdout


def test_a_repl_contributes_only_when_asked_and_never_sends_its_text(programs, broker):
    traffic = []
    spy = Client(CallbackAPIVersion.VERSION2)
    spy.on_message = lambda _client, _data, message: traffic.append(bytes(message.payload))
    spy.connect(broker.host, broker.port)
    spy.subscribe("#", 1)
    spy.loop_start()
    coordinator = programs.fedkeys("coordinator", **NETWORK, rounds=2, broker=broker, out="run")
    openly = ("--contribute", "--no-require-masks")
    with Screen("type", broker=broker) as silent, Screen("type", *openly, broker=broker) as contributor:
        silent.shows("model of round 0")
        silent.type("these words stay here\r")
        contributor.shows("model of round 0")
        contributor.type("the zebra ate my homework\r").shows("averaged in round 1", "model of round 1")
        contributor.type("/incognito\runseen\r/incognito\rsecond line\r").shows("averaged in round 2")
        silent.shows("model of round 2", "The run has finished")
        silent.leave(), contributor.leave()
    coordinator.ends_with(0)
    spy.disconnect()
    spy.loop_stop()
    assert [(each["invited"], each["chars_trained"]) for each in metrics("run")] == [(1, 26), (1, 26 + 12)]
    everything = b"".join(traffic)
    assert b'"type":"report"' in everything
    assert not re.search(rb"zebra|homework|words stay|second line", everything)
