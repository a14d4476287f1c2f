"""A resumed run whose settings or text aren't those that it began with."""

import re
from pathlib import Path

import msgspec
import pytest
from support.exports import START, delimited, whatsapp
from support.processes import NETWORK, fedkeys, metrics, summary

from fedkeys import Config, InputError, simulate
from fedkeys.coordinator.state import decode_checkpoint, encode_checkpoint

SMALL = NETWORK | {"rounds": 2, "workers": 1, "broker": "memory", "out": "run"}
CHAT = [(START + 60 * n, ["Ann", "Bob", "Cleo"][n % 3], f"hello number {n}") for n in range(30)]
RESUME = Config(out="run", resume=True, rounds=3)


def begin(name, text, **settings):
    Path(name).write_text(text)
    simulate(Config(corpus=name, **SMALL | settings))


def edit(pattern, replacement):
    path = Path("run/config.toml")
    edited, count = re.subn(pattern, replacement, path.read_text())
    assert count == 1
    path.write_text(edited)


def as_the_first_release_stored_it():
    """Its checkpoints held neither the settings nor the readers' revision."""
    for path in Path("run/checkpoints").iterdir():
        checkpoint = decode_checkpoint(path.read_bytes())
        world = msgspec.msgpack.decode(checkpoint.world)
        del world["reader_revision"]
        checkpoint.world, checkpoint.config = msgspec.msgpack.encode(world), None
        path.write_bytes(encode_checkpoint(checkpoint))


def test_an_edited_config_is_refused_by_name_and_left_as_it_is():
    begin("chat.csv", delimited(CHAT), client_lr=0.5)
    path = Path("run/config.toml")
    before = path.read_text()
    for pattern, replacement, cause in [
        ("seed = 0", "seed = 4", r"seed \(was 0, now 4\)"),
        ("client_lr = 0.5\n", "", r"client_lr \(was 0.5, now 1"),
        ("seed = 0", "seed = 0\nsecure = true", r"secure.* \(was not set, now True\)"),
    ]:
        edit(pattern, replacement)
        edited = path.read_text()
        with pytest.raises(InputError, match=rf"config.toml has been edited.*{cause}"):
            simulate(RESUME)
        assert (path.read_text(), len(metrics("run"))) == (edited, 2)
        path.write_text(before)
    assert simulate(RESUME).rounds == 3


def test_a_config_may_be_edited_for_moved_files_and_more_rounds():
    Path("trace.csv").write_text("phone,start,end\na,0,80000\n")
    begin("chat.csv", delimited(CHAT), availability="trace.csv")
    Path("moved").mkdir()
    for name in ("chat.csv", "trace.csv"):
        Path(name).rename(f"moved/{name}")
        edit(name, f"moved/{name}")
    edit("rounds = 2", "rounds = 3  # one more")
    done = fedkeys("run", "--resume", out="run")
    assert (done.returncode, len(metrics("run"))) == (0, 3)
    assert "--rounds (was 2, now 3)" in done.stdout


def test_a_run_goes_on_once_where_a_corrected_reader_gives_other_text():
    begin("chat.txt", whatsapp(CHAT))
    as_the_first_release_stored_it()
    Path("chat.txt").write_text(whatsapp(CHAT).replace("Cleo: ", "Cleo "))  # what passed for a person were notices
    done = fedkeys("run", "--resume", out="run", rounds=3)
    assert (done.returncode, len(metrics("run"))) == (0, 3)
    assert "goes on with the new text" in done.stdout
    assert summary("run")["phones_heard_of"] == 3
    assert "new text" not in fedkeys("run", "--resume", out="run", rounds=4).stdout
    Path("chat.txt").write_text(whatsapp(CHAT))
    with pytest.raises(InputError, match="corpus has changed"):
        simulate(Config(out="run", resume=True, rounds=5))


def test_other_text_is_refused_where_no_reader_was_corrected():
    begin("chat.csv", delimited(CHAT))
    as_the_first_release_stored_it()
    Path("chat.csv").write_text(delimited(CHAT[1:]))
    with pytest.raises(InputError, match="corpus has changed"):
        simulate(RESUME)


def test_a_run_that_began_on_a_file_that_is_now_doubted_resumes_and_is_scored(monkeypatch):
    text = "".join(f"12:{n:02}\t{who}\t{said}\nand a second line\n" for n, (_, who, said) in enumerate(CHAT))
    with monkeypatch.context() as earlier:
        earlier.setattr("fedkeys.corpora.exports.plain._HEADING", re.compile("(?!)"))
        begin("log.txt", text)
    assert "looks like a chat" in fedkeys("corpus", "log.txt").stderr
    assert simulate(RESUME).rounds == 3
    assert fedkeys("eval", "run", sample=100, workers=1).returncode == 0
