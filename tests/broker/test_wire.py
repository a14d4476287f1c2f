"""Every decoder gives back what was encoded, and refuses everything else in one way."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.federation import Federation

from fedkeys.broker.client.address import Address
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import BrokerRefused, ProtocolError
from fedkeys.broker.protocol.messages import Chunk, Encoding, Stamp, seal, unseal
from fedkeys.broker.protocol.transfers import Assembly, announce, cut, decode_vector, encode_vector, encoded_size
from fedkeys.coordinator.state import Checkpoint, DamagedCheckpoint, decode_checkpoint, encode_checkpoint

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def conversation():
    """Stops a real round before its nth message."""
    federation = Federation("a")
    while not federation.records or federation.in_flight:
        if "a" in federation.work:
            federation.finish("a", federation.result("a", 1.0))
        if not federation.in_flight:
            federation.tick(1)
        yield federation
        federation.deliver()


def leaves(value):
    for key, inner in value.items():
        yield value, key
        if isinstance(inner, dict):
            yield from leaves(inner)


@pytest.mark.parametrize("number", range(sum(1 for _ in conversation())))
@settings(max_examples=60)
@given(st.data())
def test_no_value_in_any_field_crashes_either_end(number, data):
    federation = next(each for index, each in enumerate(conversation()) if index == number)
    recipient, topic, payload = federation.in_flight[0]
    header, newline, rest = payload.partition(b"\n")
    envelope = json.loads(header)
    holder, key = data.draw(st.sampled_from(list(leaves(envelope))))
    holder[key] = data.draw(JSON)
    federation.in_flight[0] = (recipient, topic, json.dumps(envelope).encode() + newline + rest)
    federation.wait(200)
    federation.wait(200)
    assert set(federation.model) <= {0.0, 1.0}


@given(st.binary(max_size=200) | st.just(b"[" * 100_000) | st.just(b'{"version":1,"x":' + b"[" * 100_000))
def test_random_bytes_are_refused(payload):
    with pytest.raises(ProtocolError):
        unseal(payload)


@given(st.binary(max_size=50))
def test_a_chunk_carries_any_bytes_raw(data):
    stamp, chunk = Stamp("run", "ab", 3), Chunk(1, 2, data)
    assert seal(stamp, chunk).endswith(data)
    assert unseal(seal(stamp, chunk)) == (stamp, chunk)


@given(st.integers(1, 3 * limits.CHUNK_BYTES + 1), st.randoms())
def test_chunks_fit_every_broker_and_join_in_any_order(size, random):
    data = np.random.default_rng(size).bytes(size)
    chunks, assembly = cut(data, 2**53), Assembly(announce(data, Encoding.FP32))
    assert all(len(seal(Stamp("r" * 64, "f" * 32, 2**53), chunk)) <= 128 * 1024 for chunk in chunks)
    random.shuffle(chunks)
    assert [assembly.add(chunk) for chunk in chunks] == [*[None] * (len(chunks) - 1), data]


@given(st.sampled_from(Encoding), st.integers(1, 200), st.data())
def test_any_bytes_decode_to_finite_weights_or_are_refused(encoding, length, data):
    size = encoded_size(length, encoding)
    with suppress(ProtocolError):
        vector = decode_vector(data.draw(st.binary(min_size=size - 1, max_size=size + 1)), length, encoding)
        assert vector.shape == (length,)
        assert np.isfinite(vector).all()


def test_compact_rounding_is_small_close_and_unbiased():
    rng = np.random.default_rng(0)
    vector = rng.standard_normal(1_280, np.float32)
    copies = [encode_vector(vector, Encoding.COMPACT, rng) for _ in range(400)]
    errors = np.array([decode_vector(copy, 1_280, Encoding.COMPACT) for copy in copies]) - vector
    step = np.abs(vector).max() / 127
    assert len(copies[0]) * 3.5 < 4 * 1_280
    assert np.abs(errors).max() <= step
    assert np.abs(errors.mean(axis=0)).max() < step / 8


@given(st.data())
def test_any_damage_to_a_checkpoint_is_noticed(data):
    whole = encode_checkpoint(Checkpoint(Federation().coordinator.state))
    assert encode_checkpoint(decode_checkpoint(whole)) == whole
    place = data.draw(st.integers(0, len(whole) - 1))
    for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]):
        with pytest.raises(DamagedCheckpoint):
            decode_checkpoint(damaged)


@given(st.sampled_from(["mqtt://", "mqtts://", ""]), st.text("a.:[]/1@?", max_size=12))
def test_a_url_is_understood_or_refused(scheme, rest):
    with suppress(BrokerRefused):
        address = Address.parse(scheme + rest)
        assert Address.parse(str(address)) == address
