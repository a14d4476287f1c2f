"""The bytes of a masked round, which no release may change.

The first half is docs/masking.md as code, and uses nothing of fedkeys. The tests hold fedkeys to it, and both to the
page's example.
"""

import hashlib
import hmac
import json
import math
import struct
import zlib
from base64 import b64decode, b64encode
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from support.federation import DEADLINE, Federation

from fedkeys.broker.client.link import Send
from fedkeys.broker.masking import keys, shamir
from fedkeys.broker.masking.encoding import Tallies, Words, encode_report
from fedkeys.broker.protocol.messages import Report, seal
from fedkeys.broker.protocol.scale import Scale
from fedkeys.broker.protocol.transfers import announce
from fedkeys.device_sim.phone.jobs import Trained

PAGE = (Path(__file__).parents[2] / "docs/masking.md").read_text(encoding="utf-8")
PRIME = 2**255 - 19


def derive(secret, purpose, length=16):
    key = hmac.digest(bytes(32), secret, "sha256")
    return hmac.digest(key, f"fedkeys {purpose}".encode() + b"\x01", "sha256")[:length]


def public(secret):
    return X25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()


def agreed(secret, theirs):
    return X25519PrivateKey.from_private_bytes(secret).exchange(X25519PublicKey.from_public_bytes(theirs))


def share(secret, coefficients, seat):
    terms = enumerate([int.from_bytes(secret, "little"), *coefficients])
    return (sum(coefficient * (seat + 1) ** power for power, coefficient in terms) % PRIME).to_bytes(32, "little")


def sealed(key, nonce, sender, receiver, shares):
    return nonce + AESGCM(key).encrypt(nonce, shares, f"{sender} to {receiver}".encode())


def report(change, tallies, scale, masks):
    """`masks` are keys with their signs. Where rounding is random, the draw is always a half."""
    (weight, *counts, nats, bits), width = tallies, scale["bits"]
    levels = (2 ** (width - 1) - 1) // scale["invited"]
    step = scale["max_value"] / levels
    xs = [value * weight / scale["max_weight"] * min(1, scale["max_norm"] / math.hypot(*change)) for value in change]
    words = [math.trunc((1 - 1e-7) * x / step) if scale["strict"] else math.floor(x / step + 0.5) for x in xs]
    words = [max(-levels, min(word, levels)) for word in words]
    head = [weight, *counts, nats * 2**16, bits * 2**16, max(map(abs, xs)) / scale["max_norm"] * 2**40]
    head = [min(round(tally), 2**63 // scale["invited"]) for tally in head]
    numbers = [*head, sum(words) % 2**width * 2 ** (64 - width), *words]
    layout = struct.Struct(f"<9Q{len(words)}{'H' if width == 16 else 'I'}")
    for key, sign in masks:
        counters = b"".join(block.to_bytes(16, "big") for block in range(layout.size // 16 + 1))
        stream = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)
        numbers = [number + sign * mask for number, mask in zip(numbers, layout.unpack_from(stream), strict=True)]
    return layout.pack(*(number % 2 ** (64 if index < 9 else width) for index, number in enumerate(numbers)))


def as_text(by_name):
    return {str(name): b64encode(data).decode() for name, data in by_name.items()}


class Stranger:
    """A phone in JSON alone. Without a change, it falls silent once it has dealt its shares."""

    def __init__(self, name, change=None):
        self.change = change
        self.channel, self.pairing, self.own = (
            hashlib.sha256(f"{name}{n}".encode()).digest()[:31] + b"\0" for n in "123"
        )

    def answers(self, message):
        """Each is a type, its fields, and what follows the line."""
        mine = {"assignment": message.get("assignment")}
        match message["type"]:
            case "invite":
                self.invite = message
                both = {"channel": public(self.channel), "pairing": public(self.pairing)}
                yield "keys", mine | {"keys": as_text(both | {"commitment": derive(self.own, "commitment", 32)})}, b""
            case "neighbours":
                yield "shares", mine | {"shares": as_text(self.deal(**message["neighbourhood"]))}, b""
            case "shares" if self.change:
                self.data = report(self.change, self.tallies(), self.invite["scale"], self.masks(message["shares"]))
                transfer = {"encoding": "masked", "size": len(self.data), "crc32": zlib.crc32(self.data)}
                yield "report", mine | {"base": self.invite["model"]["version"], "transfer": transfer}, b""
            case "grant":
                yield "chunk", {"of": message["assignment"], "index": 0}, self.data
            case "survivors" if self.change:
                told = {seat: both[:32] if seat in message["seats"] else both[32:] for seat, both in self.held.items()}
                yield "reveal", mine | {"shares": as_text(told)}, b""

    def tallies(self):
        return self.invite["scale"]["max_weight"] // 2, 100, 3, 40, 30, 250.0, 80.0

    def deal(self, seat, keys):
        self.seat, self.keys = seat, {int(near): theirs for near, theirs in keys.items()}
        coefficients = [PRIME // (2 + power) for power in range(len(keys) // 2)]
        dealt = {
            near: share(self.own, coefficients, near) + share(self.pairing, coefficients, near) for near in self.keys
        }
        self.held = {seat: dealt.pop(seat)}
        return {
            near: sealed(self.channel_to(near), bytes([seat] * 12), seat, near, both) for near, both in dealt.items()
        }

    def channel_to(self, near):
        return derive(agreed(self.channel, b64decode(self.keys[near]["channel"])), "channel")

    def masks(self, shares):
        masks = [(derive(self.own, "own mask"), 1)]
        for near, box in ((int(near), b64decode(text)) for near, text in shares.items()):
            opener = AESGCM(self.channel_to(near))
            self.held[near] = opener.decrypt(box[:12], box[12:], f"{near} to {self.seat}".encode())
            secret, (low, high) = agreed(self.pairing, b64decode(self.keys[near]["pairing"])), sorted((self.seat, near))
            masks.append((derive(secret, f"mask {low} {high}"), 1 if self.seat == low else -1))
        return masks


OURS, THEIRS = bytes([1] * 32), bytes([2] * 32)
CHANGE, TALLIES = [3.0, -4.0, 0.0], (2, 100, 3, 40, 30, 250.0, 80.0)
SCALE = {"invited": 7, "bits": 16, "max_norm": 2.5, "max_weight": 4, "max_value": 1.0, "strict": True}


def printed(data):
    return data.hex() in "".join(PAGE.split())


def test_keys_are_those_of_the_example():
    pair, secret = keys.KeyPair(OURS), agreed(OURS, public(THEIRS))
    for ours, expected in [
        (pair.public, public(OURS)),
        (keys.commitment(OURS), derive(OURS, "commitment", 32)),
        (keys.own_mask(OURS).seed, derive(OURS, "own mask")),
        (pair.agree(public(THEIRS)), derive(secret, "channel")),
        (pair.mask(10, 2, public(THEIRS)).seed, derive(secret, "mask 2 10")),
    ]:
        assert ours == expected and printed(expected)


def test_shares_are_those_of_the_example():
    shares = {seat: share(OURS, [PRIME - 5], seat) for seat in (2, 10)}
    assert printed(shares[2]) and shamir.combine(shares) == OURS
    key = derive(agreed(OURS, public(THEIRS)), "channel")
    box = sealed(key, bytes(12), 10, 2, shares[2] * 2)
    assert printed(box[-16:]) and keys.decrypt(key, 10, 2, box) == shares[2] * 2


def both_reports(scale, change=CHANGE, tallies=TALLIES):
    masks = [keys.own_mask(OURS), keys.KeyPair(OURS).mask(10, 2, public(THEIRS))]
    encoded = encode_report(np.float32(change), Tallies(*tallies), Scale(**scale), np.random.default_rng(0))
    ours = Words(bytearray(encoded), scale["bits"])
    ours.apply(masks)
    masks = [(derive(OURS, "own mask"), 1), (derive(agreed(OURS, public(THEIRS)), "mask 2 10"), -1)]
    return bytes(ours.data), report(change, tallies, scale, masks)


def test_the_report_is_that_of_the_example():
    ours, expected = both_reports(SCALE)
    assert ours == expected and printed(expected) and printed(report(CHANGE, TALLIES, SCALE, []))


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("strict", [False, True])
def test_reports_of_both_widths_are_rounded_and_clamped_as_written(bits, strict):
    levels = (2 ** (bits - 1) - 1) // 7
    # A step of a power of two, and entries that are whole steps, leave nothing to chance.
    scale = SCALE | {"bits": bits, "strict": strict, "max_norm": 8.0, "max_value": levels / 2 ** (bits - 3)}
    ours, expected = both_reports(scale, [0.25, -0.5, 0.0, 4.0, -3.0] + [0.125] * 20, (2, 2**62, 3, 40, 30, 0.3, 0.7))
    assert ours == expected


class Mixed(Federation):
    def __init__(self, names, **strangers):
        self.strangers = strangers
        super().__init__(names, secure=True, cohort=len(names) + len(strangers))
        for name in strangers:
            self.say(name, {"run": "test"}, "checkin", {"connection": "first"}, b"")

    def say(self, name, stamp, kind, fields, data):
        line = json.dumps({"version": 1, "stamp": stamp, "message": {"type": kind, **fields}}).encode()
        self.in_flight.append((None, f"fedkeys/test/up/{name}", line + b"\n" + data))

    def coordinator_does(self, effects):
        super().coordinator_does(effects)
        for effect in effects:
            if isinstance(effect, Send) and (name := effect.topic.split("/")[-1]) in self.strangers:
                envelope = json.loads(seal(self.coordinator.stamp, effect.message))
                for answer in self.strangers[name].answers(envelope["message"]):
                    self.say(name, envelope["stamp"], *answer)


def test_phones_written_from_the_page_share_a_round_with_ours():
    """With one of four gone, the sum needs every share and every mask of the other three, from both kinds of phone."""
    size = Federation().size
    federation = Mixed("ab", stays=Stranger("stays", [0.5] + [0.0] * (size - 1)), leaves=Stranger("leaves"))
    federation.open_round().wait(1)
    for name in "ab":
        invite, change = federation.work[name].invite, np.float32(np.arange(size) == 1)
        data = encode_report(change, Tallies(invite.scale.max_weight), invite.scale, np.random.default_rng(0))
        federation.finish(name, Trained(Report(invite.assignment, 0, announce(data, invite.encoding)), data))
    federation.wait(DEADLINE)
    [record] = federation.records
    assert (record.reported, record.late, record.chars_trained) == (3, 1, 100)
    assert (record.train_loss, record.cohort_accuracy) == (2.5, 0.75)
    assert federation.model == pytest.approx([0.25 / 2.5, 2 / 2.5] + [0] * (size - 2), abs=1e-7)
