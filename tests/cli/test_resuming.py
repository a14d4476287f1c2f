"""A resumed run whose settings or text aren't those that it began with."""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import msgspec
import pytest
from support.exports import START, delimited, whatsapp
from support.processes import NETWORK, fedkeys, metrics, summary

from fedkeys import Config, InputError, simulate
from fedkeys.coordinator.state import decode_checkpoint, encode_checkpoint

SMALL = NETWORK | {"rounds": 2, "workers": 1, "broker": "memory", "out": "run"}
CHAT = [(START + 60 * n, ["Ann", "Bob", "Cleo"][n % 3], f"hello number {n}") for n in range(30)]
SECRET = "the wifi password is zq7Kx92mPw"
ONLY_SECRETS = [(START + 9_000 + n, "Abe", SECRET) for n in range(2)]
PRIVATE = {"dp_noise": 0.01, "dp_times": 9, "dp_gap": 1, "dp_repeatable": True}
RESUME = Config(out="run", resume=True, rounds=3)


def begin(name, text, **settings):
    Path(name).write_text(text)
    simulate(Config(corpus=name, **SMALL | settings))


def edit(pattern, replacement):
    path = Path("run/config.toml")
    edited, count = re.subn(pattern, replacement, path.read_text())
    assert count == 1
    path.write_text(edited)


def as_an_earlier_release_stored_it():
    """Its checkpoints held neither the settings nor a fingerprint of the files."""
    for path in Path("run/checkpoints").glob("round-*"):
        checkpoint = decode_checkpoint(path.read_bytes())
        world = msgspec.msgpack.decode(checkpoint.world)
        del world["fingerprint"]
        checkpoint.world, checkpoint.config = msgspec.msgpack.encode(world), None
        path.write_bytes(encode_checkpoint(checkpoint))


def test_an_edited_config_is_refused_by_name_and_left_as_it_is():
    begin("chat.csv", delimited(CHAT), client_lr=0.5)
    path = Path("run/config.toml")
    before = path.read_text()
    for pattern, replacement, cause in [
        ("seed = 0", "seed = 4", r"seed \(was 0, now 4\)"),
        ("client_lr = 0.5.*\n", "", r"client_lr \(was 0.5, now 1"),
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


def begin_unfiltered(monkeypatch, chat, **settings):
    with monkeypatch.context() as earlier:
        earlier.setattr("fedkeys.corpora.exports.merging._filtered", lambda text, _: text)
        begin("chat.csv", delimited(chat), **settings)


@pytest.mark.parametrize("stored", [lambda: None, as_an_earlier_release_stored_it], ids=["today", "earlier"])
class TestFilesThatAreNowReadDifferently:
    def test_the_run_goes_on_and_says_so_once(self, stored, monkeypatch):
        begin_unfiltered(monkeypatch, [*CHAT, *ONLY_SECRETS])
        stored()
        done = fedkeys("run", "--resume", out="run", rounds=3)
        assert (done.returncode, "goes on with the new text" in done.stdout) == (0, True)
        assert summary("run")["phones_heard_of"] == 4
        assert "new text" not in fedkeys("run", "--resume", out="run", rounds=4).stdout

    def test_a_changed_file_is_refused(self, stored, monkeypatch):
        begin_unfiltered(monkeypatch, [*CHAT, *ONLY_SECRETS])
        stored()
        Path("chat.csv").write_text(delimited([*CHAT[1:], *ONLY_SECRETS]))
        with pytest.raises(InputError, match="corpus has changed"):
            simulate(RESUME)

    def test_a_private_run_goes_on_where_everyone_keeps_their_phone(self, stored, monkeypatch):
        begin_unfiltered(monkeypatch, [*CHAT, (START + 9_000, "Ann", SECRET)], **PRIVATE)
        stored()
        assert simulate(RESUME).rounds == 3

    def test_a_private_run_is_refused_where_people_would_change_phones(self, stored, monkeypatch):
        begin_unfiltered(monkeypatch, [*CHAT, *ONLY_SECRETS], devices=3, **PRIVATE)
        stored()
        with pytest.raises(InputError, match="count twice"):
            simulate(RESUME)
        assert len(metrics("run")) == 2


def test_an_earlier_releases_run_on_an_apps_export_goes_on_unless_it_is_private():
    for settings in ({}, PRIVATE):
        shutil.rmtree("run", ignore_errors=True)
        begin("chat.txt", whatsapp(CHAT), **settings)
        as_an_earlier_release_stored_it()
        Path("chat.txt").write_text(whatsapp(CHAT[1:]))  # as if a corrected reader skipped a notice
        with pytest.raises(InputError, match="count twice") if settings else nullcontext():
            assert simulate(RESUME).rounds == 3


def test_a_run_that_began_on_a_file_that_is_now_doubted_resumes_and_is_scored(monkeypatch):
    text = "".join(f"12:{n:02}\t{who}\t{said}\nand a second line\n" for n, (_, who, said) in enumerate(CHAT))
    with monkeypatch.context() as earlier:
        earlier.setattr("fedkeys.corpora.exports.plain._HEADING", re.compile("(?!)"))
        begin("log.txt", text)
    assert "looks like a chat" in fedkeys("corpus", "log.txt").stderr
    assert simulate(RESUME).rounds == 3
    assert fedkeys("eval", "run", sample=100, workers=1).returncode == 0
