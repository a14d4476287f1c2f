"""A whole phone, written from docs/protocol.md alone: it imports nothing from fedkeys.

    python examples/phone.py MESSAGES.txt [PORT] [RUN_ID]

It trains only the output layer, by one step of gradient descent, so that it needs nothing but numpy.
It logs in to the `fedkeys broker` that the same user has started.
"""

import json
import secrets
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from platformdirs import user_cache_path

CHUNK, BLOCK, BOUNDARY, SYMBOLS, RETRY_SECONDS = 120_000, 128, 256, 258, 3


def decode(data: bytes, encoding: str) -> Any:
    if encoding == "fp32":
        return np.frombuffer(data, "<f4")
    blocks = len(data) // (4 + BLOCK)
    values = np.frombuffer(data, np.int8, offset=4 * blocks).reshape(blocks, BLOCK)
    return (values * np.frombuffer(data, "<f4", blocks)[:, None]).ravel()


def encode(vector: Any, encoding: str) -> bytes:
    if encoding == "fp32":
        return bytes(vector.astype("<f4").tobytes())
    blocks = np.pad(vector, (0, -len(vector) % BLOCK)).reshape(-1, BLOCK)
    scales = np.abs(blocks).max(axis=1, keepdims=True) / 127 + 1e-30
    return bytes(scales.astype("<f4").tobytes() + np.rint(blocks / scales).astype(np.int8).tobytes())


def train(vector: Any, model: dict[str, Any], tokens: list[int], rate: float) -> tuple[Any, float]:
    """The change of the flat weights, and the loss."""
    shapes = [tensor["shape"] for tensor in model["tensors"]]
    pieces = np.split(vector, np.cumsum([np.prod(shape) for shape in shapes]))[:-1]
    embedding, *layers, output, bias = map(np.reshape, pieces, shapes)
    flow, hidden = embedding[tokens[:-1]], output.shape[1]
    for first in range(0, len(layers), 4):
        from_input, from_hidden, *biases = layers[first : first + 4]
        outputs, cell = [np.zeros(hidden)], np.zeros(hidden)
        for gates in flow @ from_input.T + sum(biases):
            i, f, g, o = np.split(gates + from_hidden @ outputs[-1], 4)
            cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
            outputs.append(np.tanh(cell) / (1 + np.exp(-o)))
        flow = np.array(outputs[1:])
    untouched, logits = np.zeros(sum(map(len, pieces[:-2]))), flow @ output.T + bias
    chances = np.exp(logits - logits.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    error = (chances - np.eye(SYMBOLS)[tokens[1:]]) / len(flow)
    change = np.concatenate([untouched, -rate * (error.T @ flow).ravel(), -rate * error.sum(axis=0)])
    return change, float(-np.log(chances[np.arange(len(flow)), tokens[1:]]).mean())


class Phone:
    def __init__(self, name: str, messages: list[bytes], run: str) -> None:
        self.tokens = [BOUNDARY, *(symbol for message in messages for symbol in (*message, BOUNDARY))]
        self.name, self.connection, self.root = name, secrets.token_hex(4), f"fedkeys/{run}"
        self.stamp = {"run": run, "instance": "", "epoch": 0}
        self.invite: dict[str, Any] = {}
        self.chunks: dict[int, bytes] = {}
        self.report: dict[str, Any] = {}
        self.change, self.newest, self.finished = b"", 0, False
        self.last_said, self.patience = 0.0, RETRY_SECONDS
        self.client = Client(CallbackAPIVersion.VERSION2, self.name)
        self.client.will_set(f"{self.root}/up/{self.name}", self.seal("gone", connection=self.connection), 1)
        self.client.on_connect = lambda *_: self.client.subscribe(
            [(f"{self.root}/{topic}", 1) for topic in ("model", f"down/{self.name}", "status")]
        )
        self.client.on_message = lambda _client, _data, message: self.receive(message)

    def seal(self, kind: str, **fields: Any) -> bytes:
        return json.dumps({"version": 1, "stamp": self.stamp, "message": {"type": kind, **fields}}).encode()

    def say(self, kind: str, data: bytes = b"", **fields: Any) -> None:
        self.last_said = time.monotonic()
        self.client.publish(f"{self.root}/up/{self.name}", self.seal(kind, **fields) + b"\n" + data, 1)

    def ask_again(self) -> None:
        self.patience = min(2 * self.patience, 4 * RETRY_SECONDS)  # on a slow link, the answer may only be queued
        if not self.invite:
            self.say("checkin", connection=self.connection)
        elif self.report:
            self.say("report", **self.report)
        else:
            self.say("fetch", version=self.invite["model"]["version"], chunks=self.missing())

    def missing(self) -> list[int]:
        return [
            index for index in range(-(-self.invite["model"]["transfer"]["size"] // CHUNK)) if index not in self.chunks
        ]

    def receive(self, packet: MQTTMessage) -> None:
        header, _, data = packet.payload.partition(b"\n")
        envelope = json.loads(header)
        stamp, message = envelope["stamp"], envelope["message"]
        kind, current = message["type"], self.invite and message.get("assignment") == self.invite["assignment"]
        running, self.patience = kind == "status" and message["state"] == "running", RETRY_SECONDS
        if stamp != self.stamp and (running or kind in ("welcome", "invite")):
            self.stamp, self.invite, self.newest = stamp, {}, 0
        if running:
            self.say("checkin", connection=self.connection, assignment=self.invite.get("assignment"))
        elif stamp != self.stamp:
            return
        elif kind == "status":
            self.finished = message["state"] in ("finished", "failed")
        elif kind == "invite" and message["assignment"] > self.newest:
            self.invite, self.newest, self.chunks, self.report = message, message["assignment"], {}, {}
            self.say("fetch", version=message["model"]["version"])
        elif kind == "chunk" and self.invite and not self.report and message["of"] == self.invite["model"]["version"]:
            self.chunks[message["index"]] = bytes(data)
            self.say("fetch", version=message["of"], chunks=[])  # the download is going on
            if not self.missing():
                self.work(b"".join(piece for _, piece in sorted(self.chunks.items())))
        elif kind == "grant" and current:
            for index in message["chunks"]:
                self.say("chunk", self.change[index * CHUNK :][:CHUNK], of=message["assignment"], index=index)
        elif kind == "outcome" and current:
            print(f"round {self.invite['round']}: {message['refusal'] or 'averaged'}", flush=True)
            self.invite = {}
        if kind == "outcome" and "detail" in message:
            print(f"What was wrong: {message['detail']}", flush=True)

    def work(self, data: bytes) -> None:
        invite, model, chars = self.invite, self.invite["model"], len(self.tokens) - 1
        if zlib.crc32(data) != model["transfer"]["crc32"]:
            self.chunks = {}
            return
        weights = decode(data, model["transfer"]["encoding"])
        change, loss = train(weights, model, self.tokens, invite["work"]["learning_rate"])
        self.change = encode(change * min(1, invite["max_norm"] / np.linalg.norm(change)), invite["encoding"])
        self.report = {
            "assignment": invite["assignment"],
            "base": model["version"],
            "transfer": {"encoding": invite["encoding"], "size": len(self.change), "crc32": zlib.crc32(self.change)},
            "weight": min(chars, invite["max_weight"]),
            "chars": chars,
            "steps": 1,
            "loss": loss,
            "scored": 0,
            "correct": 0,
            "bits": 0.0,
        }
        self.say("report", **self.report)


def main(text_file: str, port: str = "18830", run: str = "default") -> None:
    # One text must keep one name, or a private run would count its owner again at each start.
    name = f"example-{zlib.crc32(bytes(Path(text_file).resolve())):08x}"
    phone = Phone(name, Path(text_file).read_bytes().splitlines(), run)
    password_file = user_cache_path("fedkeys") / "brokers" / f"{port}.password"
    if password_file.exists():
        phone.client.username_pw_set("owner", password_file.read_text())
    phone.client.connect("127.0.0.1", int(port))
    while not phone.finished:
        if phone.client.loop(timeout=0.2):
            sys.exit("The broker has gone, or it wants a login.")
        if time.monotonic() > phone.last_said + phone.patience:
            phone.ask_again()
    phone.client.disconnect()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
