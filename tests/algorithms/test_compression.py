"""Reports cost what they hold: sparse changes, an algorithm's own encoding, top-k and the quantiser."""

import csv
import io
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support.federation import Federation, plan_of
from support.processes import summary as summary_in
from support.small_fleet import FLEET, small

import fedkeys
from fedkeys import Algorithm, LocalResult, simulate
from fedkeys.aggregators.sum import Decoded, Mean, Sum
from fedkeys.algorithms import fedavg, quantised, top_k
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.broker.protocol.messages import Encoding, Report
from fedkeys.broker.protocol.transfers import announce, decode_sparse, encode_sparse, encode_vector, encoded_size
from fedkeys.device_sim.phone.jobs import Trained
from fedkeys.models.weights import Architecture, shapes_of

EVERYONE = {"cohort": 12, "close": "all", "dropout_rate": 0, "pause": 0, "over_select": 1, "rounds": 2}
SIZE = Architecture(4, 8).size
RNG = np.random.default_rng(0)
VALUES = st.just(0.0) | st.floats(-8, 8, width=32, allow_subnormal=False)


def uploads(summary):
    rows = csv.DictReader((summary.folder / "assignments.csv").read_text().splitlines())
    return [int(row["bytes_up"]) for row in rows if row["outcome"] == "reported"]


def keeping(*names):
    def client_update(task):
        change = fedavg.client_update(task).change
        return LocalResult({name: change[name] for name in names})

    return Algorithm(client_update=client_update)


def to_npz(change, rng):
    np.savez(file := io.BytesIO(), **change)
    return file.getvalue()


def from_npz(data, shapes):
    return dict(np.load(io.BytesIO(data)))


@given(arrays(np.float32, st.integers(1, 300), elements=VALUES), st.sampled_from([Encoding.FP32, Encoding.COMPACT]))
def test_a_sparse_vector_comes_back_with_its_zeros(vector, encoding):
    back = decode_sparse(encode_sparse(vector, encoding, RNG), len(vector), encoding)
    assert not back[vector == 0].any()
    np.testing.assert_allclose(back, vector, rtol=0, atol=0 if encoding is Encoding.FP32 else 8 / 126)


@given(st.binary(max_size=8), st.binary(max_size=40), st.booleans())
def test_any_bytes_are_a_sparse_vector_or_are_refused(bitmap, values, packed):
    try:
        vector = decode_sparse((zlib.compress(bitmap) if packed else bitmap) + values, 9, Encoding.FP32)
    except ProtocolError:
        return
    assert vector.shape == (9,) and np.isfinite(vector).all()


def test_what_a_change_leaves_out_costs_neither_bytes_nor_simulated_time():
    link = {"hardware": lambda _: fedkeys.Hardware(1e9, 1e9, 1e4, 0)}
    names = list(Architecture(4, 8).shapes)
    whole, most, bias, nothing = (
        simulate(small(**EVERYONE), algorithm=keeping(*kept), **link) for kept in (names, names[:-1], names[-1:], [])
    )
    assert set(uploads(whole)) == {4 * SIZE}
    assert max(uploads(most)) < 4 * (SIZE - 258) and 4 * 258 < max(uploads(bias)) < 4 * 258 + 40
    assert max(uploads(nothing)) < 30 and nothing.reported == 24
    # Each round has two turns of uploads.
    saved = 2 * 2 * (4 * SIZE - 4 * 258) / 1e4
    assert whole.simulated_seconds - bias.simulated_seconds == pytest.approx(saved, rel=0.01)


@pytest.mark.parametrize("algorithm", ["scaffold", "fedper", "ditto"])
def test_the_zeros_that_training_leaves_never_move_a_built_in_algorithms_clock(algorithm):
    config = small(algorithm=algorithm, init="public", embedding=None, hidden=None, rounds=1, client_lr=0.01)
    assert set(uploads(simulate(config))) == {(8 if algorithm == "scaffold" else 4) * Architecture().size}


def test_a_sparse_report_moves_the_model_as_the_same_numbers_do_in_an_own_encoding():
    sparse = keeping("output.bias", "lstm.weight_hh_l0")
    own = replace(sparse, encode=to_npz, decode=from_npz)
    runs = [simulate(small(**EVERYONE), algorithm=each) for each in (sparse, own)]
    assert runs[0].weights_sha256 == runs[1].weights_sha256 and runs[0].bits_per_char < 7.9
    assert max(uploads(runs[0])) < 4 * SIZE < min(uploads(runs[1]))


@pytest.mark.parametrize("precision", [Encoding.FP32, Encoding.COMPACT])
def test_the_largest_hundredth_uploads_under_a_twentieth_of_the_dense_bytes(precision):
    summary = simulate(small(algorithm="top-k", hidden=64, rounds=2, wire_precision=str(precision)))
    assert max(uploads(summary)) < 0.05 * encoded_size(Architecture(4, 64).size, precision)


def test_top_k_loses_nothing_since_it_sends_later_what_it_held_back():
    sent, computed = {}, {}

    def client_update(task):
        result = top_k.client_update(task)
        sent[task.phone] = sent.get(task.phone, 0) + result.change["output.weight"]
        computed[task.phone] = computed.get(task.phone, 0) + fedavg.client_update(task).change["output.weight"]
        np.testing.assert_allclose(sent[task.phone] + result.state["output.weight"], computed[task.phone], atol=1e-6)
        kept, held = (np.abs(each["output.weight"]) for each in (result.change, result.state))
        assert np.count_nonzero(kept) == 258 and kept[kept > 0].min() > held.max()
        return result

    algorithm = replace(top_k.ALGORITHM, client_update=client_update)
    assert simulate(small(**EVERYONE | {"rounds": 3}, top_share=1 / 8), algorithm=algorithm).reported == 36


@given(st.lists(arrays(np.float32, array_shapes(min_dims=0, max_side=6), elements=VALUES), min_size=1, max_size=3))
def test_the_quantiser_takes_any_tensors_and_keeps_their_signs(tensors):
    change = {str(number): tensor for number, tensor in enumerate(tensors)}
    back = quantised.decode(quantised.encode(change, RNG), shapes_of(change))
    for name, tensor in change.items():
        assert back[name].shape == tensor.shape and (back[name] * tensor >= 0).all()
        assert np.linalg.norm(back[name] - tensor) <= np.linalg.norm(tensor) + 1e-6


def test_the_quantiser_spends_about_two_bits_a_weight_and_keeps_weak_rows_and_columns():
    scales = np.outer(np.logspace(-4, 0, 400), np.logspace(-2, 0, 200))
    change = {"matrix": (RNG.standard_normal(scales.shape) * scales).astype(np.float32)}
    data = quantised.encode(change, RNG)
    error = (quantised.decode(data, shapes_of(change))["matrix"] - change["matrix"]) / scales
    assert 2 < 8 * len(data) / scales.size < 2.4
    assert max(error.std(axis=0).max(), error.std(axis=1).max()) < 0.5


def test_quantised_learns_as_tuned_does_in_worker_processes_and_through_a_resume():
    config = small(hidden=64, embedding=16, rounds=12, workers=2, algorithm="quantised")
    plain, whole = simulate(replace(config, algorithm="tuned")), simulate(config)
    assert whole.bits_per_char == pytest.approx(plain.bits_per_char, abs=0.2)
    assert max(uploads(whole)) < min(uploads(plain)) / 3
    simulate(replace(config, out="run"), stop_when=lambda record: record.round == 5)
    assert simulate(fedkeys.Config(out="run", resume=True)).weights_sha256 == whole.weights_sha256


def refusal_of(federation, encoding, data):
    invite = federation.open_round().work["a"].invite
    federation.finish("a", Trained(Report(invite.assignment, invite.model.version, announce(data, encoding), 1), data))
    federation.settle()
    assert not federation.model.any()
    return federation.phones["a"].outcome.refusal


def knowing(name, federation):
    federation.phones["a"].can_run = (name,)
    federation.phone_does("a", federation.phones["a"].check_in(0))
    return federation


ONES = encode_sparse(np.float32(np.arange(Architecture(1, 1).size) < 9), Encoding.FP32, RNG)


@pytest.mark.parametrize(
    ("data", "refusal"),
    [
        (b"no zlib", "malformed"),
        (zlib.compress(bytes(1_000_000)), "wrong_shape"),
        (ONES[:-4], "wrong_shape"),
        (ONES + bytes(4), "wrong_shape"),
        (ONES + bytes(10_000), "wrong_shape"),
        (b"", "wrong_shape"),
        (ONES[:-4] + encode_vector(np.float32([np.nan]), Encoding.FP32), "not_finite"),
        (ONES[:-4] + encode_vector(np.float32([1e9]), Encoding.FP32), "absurd_norm"),
    ],
    ids=range(8),
)
def test_a_bad_sparse_report_is_refused(data, refusal):
    assert refusal_of(knowing("mine", Federation("a", name="mine")), Encoding.SPARSE, data) == refusal


@pytest.mark.parametrize("encoding", [Encoding.SPARSE, Encoding.OWN])
def test_a_form_that_was_not_invited_is_refused(encoding):
    assert refusal_of(Federation("a"), encoding, ONES) == "wrong_type"


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        (None, "malformed"),
        ({"output.bias": np.ones(259)}, "malformed"),
        ({"more": np.ones(1)}, "malformed"),
        ({"output.bias": np.ones(100_000)}, "wrong_shape"),
        ({"output.bias": np.full(258, 1e300)}, "not_finite"),
        ({"output.bias": np.full(258, 1e3)}, "absurd_norm"),
    ],
)
def test_a_report_that_does_not_decode_to_a_change_of_the_model_is_refused(change, refusal, monkeypatch):
    def decoding(**settings):
        return replace(plan_of(**settings), aggregator=Mean(Decoded(Sum(), from_npz)))

    monkeypatch.setattr("support.federation.plan_of", decoding)
    assert refusal_of(Federation("a"), Encoding.OWN, to_npz(change, RNG) if change else b"rubbish") == refusal


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"encode": to_npz}, "come as a pair"),
        ({"encode": lambda change, _: change, "decode": from_npz}, "encode must return bytes"),
        ({"encode": lambda *_: b"", "decode": from_npz}, "at least one"),
        ({"encode": lambda *_: bytes(10**6), "decode": from_npz}, "at most"),
        ({"encode": to_npz, "decode": lambda *_: {"output.bias": 0}}, r"decode's result has output.bias of shape \(\)"),
    ],
)
def test_a_mistake_in_an_encoding_is_named_and_not_blamed_on_phones(parts, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        simulate(small(), algorithm=Algorithm(**parts))


@pytest.mark.parametrize("privacy", [{"secure": True}, {"dp_noise": 0.001, "dp_times": 8, "dp_gap": 1}])
def test_under_masks_or_noise_a_reports_size_tells_nothing(privacy):
    assert len(set(uploads(simulate(small(**privacy, rounds=2), algorithm=keeping("embedding.weight"))))) == 1
    with pytest.raises(fedkeys.InputError, match=r"An algorithm's own encoding (needs to see single|is no plain sum)"):
        simulate(small(**privacy, algorithm="quantised"))


@pytest.mark.parametrize("settings", [{"aggregator": "median"}, {"defence": "clip"}, {"close": "buffered"}])
def test_an_own_encoding_goes_with_other_aggregators_and_faulty_phones(settings):
    summary = simulate(small(algorithm="quantised", faulty_rate=0.2, **settings))
    assert summary.reported and not summary.rejected and summary.bits_per_char < 8


def test_only_top_k_reads_its_share():
    with pytest.raises(fedkeys.InputError, match="top_share would have no effect"):
        simulate(small(top_share=0.1))


def test_a_separate_fleet_sends_an_own_encoding(programs, broker):
    settings = {"algorithm": "quantised", "embedding": 16, "hidden": 32, "rounds": 2, "cohort": 3, "broker": broker}
    coordinator = programs.fedkeys("coordinator", **settings, out="run")
    programs.fedkeys("spawn", **FLEET | {"dropout_rate": 0}, broker=broker)
    coordinator.ends_with(0)
    rows = csv.DictReader(Path("run/phones.csv").read_text().splitlines())
    assert {int(row["training_chars"]) for row in rows} <= {256, 512}
    assert 0 < summary_in("run")["bytes_up"] / summary_in("run")["invited"] < Architecture(16, 32).size / 3
