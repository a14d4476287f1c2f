"""`fedkeys run` as a process: what it shows, wrong input, Ctrl-C, kills and resuming."""

import json
import re
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support.processes import TINY, all_gone, fedkeys, free_port, metrics, summary, wait_until
from support.screen import Screen

from fedkeys import Config, InputError, Keyboard, RunError, simulate
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.config.overriding import overridden
from fedkeys.recording.folder import RunFolder

LONGER = TINY | {"rounds": 40, "devices": 20, "cohort": 4, "eval_every": 7}


def without_wall_time(folder):
    return [each | {"wall_seconds": None} for each in metrics(folder)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return simulate(Config(**LONGER, broker="memory", out=tmp_path_factory.mktemp("undisturbed")))


def test_plain_output_ends_with_a_command_that_works():
    done = fedkeys("run", **TINY, rounds=3, cohort=20)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(re.findall(r"^round \d: averaged \d+ of \d+ invited \(\d+ dropped, \d+ late\)", done.stdout, re.M)) == 3
    assert "too small for the daily rhythm" in done.stdout
    assert "Warning: a cohort of 20" in done.stdout
    next_command = shlex.split(done.stdout.rpartition("Try it: ")[2])
    assert subprocess.run(next_command, input=b"th\n", capture_output=True, check=True).stdout.endswith(b"\n")

    [folder] = Path("runs").iterdir()
    before = (folder / "model.safetensors").read_bytes()
    again = fedkeys("run", out=folder)
    assert again.returncode == 2
    assert "already holds a run" in again.stderr
    assert (folder / "model.safetensors").read_bytes() == before


def test_the_live_view_fits_80_by_24_and_ctrl_c_leaves_a_model_and_no_process():
    with Screen("run", **TINY | {"devices": 635}, rounds=100_000, out="run") as screen:
        screen.shows(
            "fedkeys · tuned · round", "635 phones", "dropped", "cohort accuracy", "thank ▏", "averaged", "left"
        )
        children = psutil.Process(screen.program.pid).children(recursive=True)
        screen.type("\x03").shows("Interrupted", "--resume", "Try it")
        wait_until(lambda: screen.text and not screen.program.isalive())
    assert len(children) == 2
    wait_until(lambda: all_gone(children))
    assert summary("run")["rounds"] == len(metrics("run"))
    assert Keyboard.load("run").next_chars("th")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fraction", "1.5"], "--fraction must be a number above 0 and at most 1"),
        (["--rounds", "ten"], "--rounds must be a whole number"),
        (["--cohort", "3", "--fraction", "0.1"], "either --cohort or --fraction"),
        (["--round", "3"], "No such option"),
        (["--corpus", "missing.txt"], "missing.txt"),
        (["--config", "typo.toml"], "Did you mean 'rounds'"),
        (["--broker", "mqtt://me:hunter2@127.0.0.1"], "can't hold a login"),
        (["--resume"], "no run in runs/"),
    ],
)
def test_wrong_input_gets_one_plain_message_and_leaves_nothing(arguments, cause):
    Path("typo.toml").write_text("ronuds = 3\n")
    done = fedkeys("run", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
    assert not list(Path().glob("runs/*"))


def test_a_broker_that_is_absent_or_hangs_up_is_wrong_input(programs):
    absent = fedkeys("run", **TINY, broker=f"mqtt://127.0.0.1:{free_port()}")
    assert absent.returncode == 2
    assert "No broker answers" in absent.stderr
    with socket.create_server(("127.0.0.1", 0)) as server:
        run = programs.fedkeys("run", **TINY, broker=f"mqtt://127.0.0.1:{server.getsockname()[1]}")
        server.settimeout(0.1)

        def hung_up_until_it_ended():
            with suppress(TimeoutError):
                server.accept()[0].close()
            return run.poll() is not None

        wait_until(hung_up_until_it_ended)
        run.says("hung up").ends_with(2)


def test_a_loss_that_turns_nan_is_explained_and_never_reaches_the_model():
    done = fedkeys("run", **TINY, algorithm="fedavg", client_lr=1e38, broker="memory", out="run")
    assert done.returncode == 1
    assert "--client-lr" in done.stderr
    assert sum(each["reported"] for each in metrics("run")) == 0
    assert Keyboard.load("run").next_chars("")[0][1] < 0.1


def test_killed_runs_resume_to_the_very_same_end(programs, undisturbed):
    programs.frozen_after(0, "run", **LONGER, out="run").die()
    for rounds in (5, 20):
        run = programs.frozen_after(rounds, "run", "--resume", out="run")
        children = run.children()
        run.die()
        wait_until(lambda children=children: all_gone(children))
    run = programs.frozen_after(30, "run", "--resume", out="run")
    run.children("worker")[0].kill()
    run.send_signal(signal.SIGCONT)
    run.ends_with(0)
    assert summary("run")["weights_sha256"] == undisturbed["weights_sha256"]
    assert without_wall_time("run") == without_wall_time(undisturbed.folder)


def test_resuming_refuses_changes_allows_more_rounds_and_survives_damage(undisturbed):
    shutil.copytree(undisturbed.folder, "runs/copy")
    with pytest.raises(InputError, match=r"seed \(was 0, now 4\), epochs"):
        simulate(Config(resume=True, seed=4, epochs=2))
    with pytest.raises(InputError, match="has done 40"):
        simulate(Config(resume=True, rounds=3))
    with pytest.raises(InputError, match="differs in server_lr"):
        simulate(Config(resume=True), server_lr=float)
    with pytest.raises(InputError, match="No broker answers"):
        simulate(Config(resume=True, rounds=99, broker=f"mqtt://127.0.0.1:{free_port()}"))
    assert read_config(Path("runs/copy/config.toml")).rounds == 40
    assert "made by `fedkeys run`" in fedkeys("coordinator", "--resume").stderr
    newest = max(Path("runs/copy/checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:-9])
    done = fedkeys("run", "--resume", rounds=42)
    assert "Resuming runs/copy" in done.stdout
    assert "is damaged. Falling back" in done.stdout
    assert [each["round"] for each in metrics("runs/copy")] == list(range(1, 43))


def test_a_full_disk_loses_nothing_that_was_saved(undisturbed):
    shutil.copytree(undisturbed.folder, "run")
    saved = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    with RunFolder.reopen(Path("run")) as folder:
        checkpoint, [*_, record] = folder.newest_checkpoint(print), folder.read_records(40)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved[Path("run/metrics.jsonl")]) + 9, limits[1]))
            with pytest.raises(RunError, match="resume=True"):
                folder.append_record(record)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limits[1]))
            with pytest.raises(RunError, match="resume=True"):
                folder.write_checkpoint(checkpoint)
            with pytest.raises(RunError, match="resume=True"):
                folder.write("model.safetensors", bytes(2_000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()} == saved


def test_two_processes_cannot_write_one_folder(programs):
    first = programs.fedkeys("coordinator", broker=f"mqtt://127.0.0.1:{free_port()}", out="run").says("Waiting")
    second = fedkeys("coordinator", "--resume", out="run")
    assert second.returncode == 2
    assert "Another fedkeys is writing" in second.stderr
    first.send_signal(signal.SIGINT)
    first.ends_with(130)


def test_flags_override_a_config_file_and_another_algorithm_brings_its_own_defaults(undisturbed):
    stored = read_config(undisturbed.folder / "config.toml")
    textbook = with_defaults(overridden(stored, Config(algorithm="fedavg", fraction=0.5)))
    assert (textbook.server_optimizer, textbook.server_lr, textbook.max_examples) == ("sgd", 1, "all")
    assert (textbook.hidden, textbook.cohort, textbook.wire_precision) == (8, None, "fp32")
    assert with_defaults(Config(preset="paper")).algorithm == "fedavg"
    assert with_defaults(overridden(textbook, Config(server_optimizer="muon"))).server_lr == stored.server_lr
    by_hand = Config(rounds=450, deadline=5)
    assert overridden(by_hand, Config(algorithm="fedavg")) == Config(rounds=450, deadline=5, algorithm="fedavg")


def test_a_coordinator_takes_a_simulations_recipe_but_not_its_seconds(programs, undisturbed):
    config, url = undisturbed.folder / "config.toml", f"mqtt://127.0.0.1:{free_port()}"
    programs.fedkeys("coordinator", config=config, broker=url).says("LSTM of 1 x 8").says(
        "30 s after transfers, pause 0 s"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_is_read_as_any_editor_saves_it(encoding):
    Path("c.toml").write_text('dropout-rate = 0.5\r\nbatch_size = "all"\r\n', encoding=encoding, newline="")
    assert read_config(Path("c.toml")) == Config(dropout_rate=0.5, batch_size="all")


def test_help_opens_with_examples_and_at_most_ten_flags():
    text = fedkeys("run", "--help").stdout
    everyday = text.partition("─ Run ─")[0]
    assert len(re.findall(r"^ *fedkeys run", everyday, re.M)) == 3
    assert 5 < len(re.findall(r"^│ --", everyday, re.M)) <= 10


def test_corpus_counts_everyone():
    people = json.loads(fedkeys("corpus", "shakespeare", "--json").stdout)["people"]
    assert people["hamlet: HAMLET"]["messages"] > 1_000
    assert people["hamlet: HAMLET"]["chars"] > 50_000


def test_only_training_imports_torch(small_run):
    script = f"""
import sys, fedkeys.cli, fedkeys.repl.federated, fedkeys.simulation.run, fedkeys.view.screen
assert fedkeys.Keyboard.load({str(small_run)!r}).suggest("thank ")[0] == "you"
sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
