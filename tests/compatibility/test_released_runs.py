"""What a release stored or sent opens, whole, in this one. What a later release stored is refused."""

import base64
import csv
import json
import shutil
import tomllib
import zlib
from pathlib import Path

import msgspec
import onnx
import pytest
import safetensors.numpy
from support.federation import Federation
from support.processes import fedkeys as command
from support.processes import metrics, summary

import fedkeys
from fedkeys.broker.protocol.messages import seal, unseal
from fedkeys.config.file import read_config
from fedkeys.coordinator.state import decode_checkpoint, encode_checkpoint
from fedkeys.models.weights import load_weights, weights_sha256
from fedkeys.recording.folder import RunFolder
from fedkeys.report.runs import StoredRun
from fedkeys.simulation.events import World

SIMULATED = ["plain", "buffered", "private"]


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parents[1].glob("released/[0-9]*")), ids=lambda each: each.name
)
def released(request, own_folder):
    shutil.copytree(request.param, Path(), dirs_exist_ok=True)


def lost(old, new, path=""):
    """Where `new` lacks something that `old` holds. It may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in lost(old[key], new.get(key, "nothing"), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for pair in zip(old, new, strict=True) for each in lost(*pair, path)]
    return [] if old == new else [path]


def keys(stored):
    return {key: keys(value) if isinstance(value, dict) else None for key, value in stored.items() if key != "refusals"}


@pytest.mark.parametrize("run", [*SIMULATED, "deployed"])
def test_every_file_of_a_run_opens_whole(run):
    typed = dict(json.loads(Path("next_chars.json").read_text())[run])
    assert dict(fedkeys.Keyboard.load(run).next_chars("thank yo", 99)).keys() >= typed.keys()
    assert fedkeys.Keyboard.load(run).next_chars("thank yo")[0][1] == pytest.approx(max(typed.values()), rel=0.01)
    assert weights_sha256(load_weights(Path(run, "model.safetensors"))) == summary(run)["weights_sha256"]

    settings = tomllib.loads(Path(run, "config.toml").read_text())
    assert lost(settings, read_config(Path(run, "config.toml")).given()) == ["/corpus"] * (run != "deployed")
    assert lost(metrics(run), msgspec.to_builtins(StoredRun.read(Path(run)).records)) == []

    [stored] = (path.read_bytes() for path in Path(run).glob("checkpoints/round-*"))
    checkpoint = decode_checkpoint(stored)
    bodies = (msgspec.msgpack.decode(each.partition(b"\n")[2]) for each in (stored, encode_checkpoint(checkpoint)))
    assert lost(*bodies) == []
    if run in SIMULATED:
        world = msgspec.msgpack.encode(msgspec.msgpack.decode(checkpoint.world, type=World))
        assert lost(*map(msgspec.msgpack.decode, (checkpoint.world, world))) in ([], ["/reader_revision"])

    members = RunFolder(Path(run)).newest_checkpoint(pytest.fail).coordinator.roster.members
    rows = csv.DictReader(Path(run, "phones.csv").read_text().splitlines())
    reported = {row["phone"]: int(row["reported"]) for row in rows if row["reported"] != "0"}
    assert len(members) == summary(run)["phones_heard_of"]
    assert {name: each.reported for name, each in members.items() if each.reported} == reported


@pytest.mark.parametrize("run", SIMULATED)
def test_a_run_resumes_and_writes_all_that_it_used_to(run):
    rounds, was, columns = metrics(run), summary(run), Path(run, "phones.csv").read_text().splitlines()[0]
    now = fedkeys.simulate(fedkeys.Config(out=run, resume=True, kernel="auto"))
    assert metrics(run)[:-1] == rounds
    assert now.reported > was["reported"]
    assert lost(keys(was), keys(summary(run))) == lost(keys(rounds[-1]), keys(metrics(run)[-1])) == []
    assert Path(run, "phones.csv").read_text().startswith(columns)


def test_a_coordinators_run_resumes(programs, broker):
    rounds = metrics("deployed")
    programs.fedkeys("spawn", corpus="people.csv", workers=1, dropout_rate=0, broker=broker)
    programs.fedkeys("coordinator", "--resume", out="deployed", rounds=len(rounds) + 1, broker=broker).ends_with(0)
    assert metrics("deployed")[:-1] == rounds


def recorded(name):
    for each in map(json.loads, Path(name).read_text().splitlines()):
        yield each | {"payload": json.dumps(each["header"]).encode() + b"\n" + base64.b64decode(each["data"])}


def test_every_recorded_message_is_read_whole():
    for each in [*recorded("messages.jsonl"), *recorded("round.jsonl")]:
        each["header"]["message"].pop("max_seats", None)  # a phone may still send it, and it is ignored
        header, _, data = seal(*unseal(each["payload"])).partition(b"\n")
        assert (lost(each["header"], json.loads(header)), data) == ([], base64.b64decode(each["data"]))


def test_a_coordinator_answers_the_recorded_phones_as_it_did_then():
    messages = list(recorded("round.jsonl"))
    invited = [each["to"] for each in messages if each["header"]["message"]["type"] == "invite"]

    def as_then(phones, *_):
        return sorted(phones, key=lambda each: invited.index(each.phone))

    federation = Federation("abcde", selection=as_then)
    federation.in_flight.clear()
    for each in (each for each in messages if each["to"] is None):
        if each["time"] > federation.now:
            federation.now = each["time"]
            federation.coordinator_does(federation.coordinator.tick(each["time"]))
        federation.coordinator_does(federation.coordinator.receive(each["topic"], each["payload"], each["time"]))
    assert set(federation.model) == {(1 * 1.0 + 3 * 5.0) / 4}
    then = [each["header"] for each in messages if "/down/" in each["topic"]]
    now = [json.loads(payload.partition(b"\n")[0]) for _, topic, payload in federation.in_flight if "/down/" in topic]
    assert lost(then, now) == []


def test_a_phone_answers_the_recorded_coordinator_as_it_did_then():
    federation, messages = Federation("a"), list(recorded("round.jsonl"))
    for each in (each for each in messages if each["to"] == "a"):
        federation.phone_does("a", federation.phones["a"].receive(each["payload"], each["time"]))
        if "a" in federation.work:
            federation.finish("a", federation.result("a", 1.0))
    then = [each["header"] for each in messages if each["topic"].endswith("/up/a")]
    now = [json.loads(payload.partition(b"\n")[0]) for *_, payload in federation.in_flight]
    assert len(now) >= 4
    assert lost(then[: len(now)], now) == []


def newer_text(old, new):
    return lambda path: path.write_text(path.read_text().replace(old, new, 1))


def newer_checkpoint(folder):
    body = b"whatever it holds"
    max(folder.iterdir()).write_bytes(b"fedkeys checkpoint 99 %08x\n" % zlib.crc32(b"99" + body) + body)


def newer_weights(path):
    safetensors.numpy.save_file(load_weights(path), path, {"fedkeys_format": "99"})


def newer_keyboard(path, opset=17):
    model = onnx.load(path)
    model.model_version, model.opset_import[0].version = 99, opset
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("file", "make_newer", "arguments"),
    [
        ("summary.json", newer_text('"format": ', '"format": 9'), "report plain"),
        ("summary.json", newer_text('"format": ', '"format": 9'), "run --resume --out plain"),
        ("summary.json", newer_text('"format": ', '"format": 9'), "eval plain"),
        ("config.toml", newer_text("format ", "format 9"), "run --config plain/config.toml"),
        ("checkpoints", newer_checkpoint, "run --resume --out plain"),
        ("model.safetensors", newer_weights, "run --init plain"),
        ("keyboard.onnx", newer_keyboard, "suggest plain hello"),
        ("keyboard.onnx", lambda path: newer_keyboard(path, opset=999), "suggest plain hello"),
    ],
)
def test_a_newer_file_is_refused_and_left_as_it_is(file, make_newer, arguments):
    def contents():
        return {path: path.read_bytes() for path in Path("plain").rglob("[!.]*") if path.is_file()}

    make_newer(Path("plain", file))
    before, refused = contents(), command(*arguments.split())
    assert (refused.returncode, contents()) == (2, before)
    assert "made by a newer fedkeys" in refused.stderr
