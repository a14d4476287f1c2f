"""Store what this release writes, for every later one to open: `python tests/released/make.py FORMAT`.

Run it once for each new format. It refuses to touch an earlier one's files.
"""

import base64
import json
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from paho.mqtt.client import Client  # noqa: E402
from paho.mqtt.enums import CallbackAPIVersion  # noqa: E402
from support.federation import DEADLINE, Federation  # noqa: E402
from support.processes import Programs, wait_until  # noqa: E402

import fedkeys  # noqa: E402
from fedkeys.broker.protocol.errors import Refusal  # noqa: E402
from fedkeys.broker.server.launch import embedded_broker  # noqa: E402
from fedkeys.coordinator.state import decode_checkpoint, encode_checkpoint  # noqa: E402
from fedkeys.device_sim.phone.jobs import Declined  # noqa: E402
from fedkeys.recording import journal  # noqa: E402

LINES = ["good morning to you", "thank you so much", "see you at the café", "are you there", "thank you again"]
NETWORK = {"embedding": 2, "hidden": 3, "rounds": 4, "cohort": 3}
SMALL = fedkeys.Config(**NETWORK, workers=1, broker="memory", train_precision="fp32")
RUNS = {
    "plain": {},
    "buffered": {"close": "buffered", "algorithm": "fedavg", "availability": "diurnal", "devices": 60},
    "private": {"secure": True, "dp_noise": 0.01, "dp_repeatable": True, "dp_times": 9, "dp_gap": 1},
}


def line(topic, payload, **more):
    header, _, data = payload.partition(b"\n")
    fields = {**more, "topic": topic, "header": json.loads(header), "data": base64.b64encode(data).decode()}
    return json.dumps(fields) + "\n"


class Recorded(Federation):
    lines = ()

    def deliver(self, index=0):
        recipient, topic, payload = self.in_flight[index]
        self.lines += (line(topic, payload, time=self.now, to=recipient),)
        super().deliver(index)


def record_a_round():
    """Two phones report, one declines, one vanishes and one is late."""
    federation = Recorded("abcde").open_round()
    federation.report("a", 1.0, weight=1)
    federation.report("b", 5.0, weight=3)
    federation.finish("c", Declined(Refusal.DIVERGED))
    federation.vanish("d")
    federation.wait(DEADLINE)
    Path("round.jsonl").write_text("".join(federation.lines))


def record_a_deployment():
    """A masked run of separate programs: its folder, and the last message of each type."""
    heard, subscribed, spy = {}, [], Client(CallbackAPIVersion.VERSION2)

    def hear(_client, _data, packet):
        kind = json.loads(packet.payload.partition(b"\n")[0])["message"]["type"]
        heard[kind] = line(packet.topic, packet.payload)

    with embedded_broker(for_anyone=True) as broker, Programs(Path()) as programs:
        spy.on_message, spy.on_subscribe = hear, lambda *_: subscribed.append(True)
        spy.connect(broker.address.host, broker.address.port)
        spy.subscribe("fedkeys/#")
        spy.loop_start()
        wait_until(lambda: subscribed)
        fleet = programs.fedkeys("spawn", corpus="people.csv", workers=1, dropout_rate=0, broker=broker.address)
        programs.fedkeys("coordinator", "--secure", **NETWORK, out="deployed", broker=broker.address).ends_with(0)
        fleet.ends_with(0)
        spy.disconnect()
    Path("messages.jsonl").write_text("".join(heard.values()))


def leave_a_key():
    """A private run that dies between the noise of its third round and that round's checkpoint."""

    def die(record):
        if record.round == 3:
            raise SystemError

    noise = {"dp_noise": 0.01, "dp_times": 9, "dp_gap": 1}
    with suppress(SystemError):
        fedkeys.simulate(replace(SMALL, corpus="people.csv", out="keyed", **noise), on_round=die)


def main(format):
    folder = HERE / format
    if (folder / "people.csv").exists():
        sys.exit(f"{folder} has been made already.")
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    rows = (f"person {who},{LINES[(who + turn) % 5]}\n" for who in range(6) for turn in range(12 + 9 * who))
    Path("people.csv").write_text("sender,text\n" + "".join(rows), encoding="utf-8")
    journal.TAIL_BYTES = 500  # so that even these small fleets have journals in files
    for name, settings in RUNS.items():
        fedkeys.simulate(
            replace(SMALL, corpus="people.csv", out=name, **settings), stop_when=lambda record: record.round == 3
        )
    leave_a_key()
    record_a_deployment()
    record_a_round()
    typed = {name: fedkeys.Keyboard.load(name).next_chars("thank yo") for name in [*RUNS, "deployed"]}
    Path("next_chars.json").write_text(json.dumps(typed) + "\n")
    for run in map(Path, [*typed, "keyed"]):
        for config in run.glob("*.toml"):
            config.write_text(config.read_text().replace(f"{folder}{os.sep}", ""))  # so that it opens from any clone
        older, newest = sorted(run.glob("checkpoints/round-*"))
        older.unlink()
        checkpoint = decode_checkpoint(newest.read_bytes())
        checkpoint.config = (run / "config.toml").read_text()
        newest.write_bytes(encode_checkpoint(checkpoint))
        (run / ".fedkeys.lock").unlink(missing_ok=True)
    for leftover in Path().glob("program-*.log"):
        leftover.unlink()


if __name__ == "__main__":
    main(*sys.argv[1:])
