"""A script's own client update in whole runs: what travels, what stays on the phone, and what is refused."""

import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.processes import metrics
from support.small_fleet import small

import fedkeys
from fedkeys import Algorithm, LocalResult, simulate
from fedkeys.models.weights import Architecture, flatten, load_weights


def counting(seen, size=1):
    """Phones count their accepted reports, and the server counts them all. Each checks the other's count."""

    def client_update(task):
        seen.append((task.round, int(task.broadcast.get("total", 0))))
        count = task.state.get("count", 0)
        return LocalResult({}, {"count": count, "one": np.ones(size) / size**0.5}, {"count": count + 1})

    def broadcast(round):
        assert round.extras["one"].sum() / size**0.5 == pytest.approx(round.reports)
        return {"total": round.broadcast.get("total", 0) + round.reports, "padding": np.zeros(size)}

    return Algorithm(
        client_update=client_update, extra_shapes=lambda _: {"count": (), "one": (size,)}, broadcast=broadcast
    )


@pytest.mark.parametrize("close", ["deadline", "buffered"])
def test_state_moves_on_only_with_accepted_reports_also_across_a_resume(close):
    seen, accepted = [], Counter()

    def aggregate(updates):
        assert [each.phone for each in updates] == sorted(each.phone for each in updates)
        for update in updates:
            assert update.extras["count"] == accepted[update.phone]
            accepted[update.phone] += 1
        return updates[0].change

    parts = {"algorithm": counting(seen), "aggregate": aggregate}
    simulate(small(close=close, rounds=20, epochs=5, out="run"), **parts, stop_when=lambda each: each.round == 9)
    summary = simulate(fedkeys.Config(out="run", resume=True), **parts)
    assert summary.late and summary.dropped and max(accepted.values()) > 5
    assert len(seen) > summary.reported == accepted.total()
    totals = np.cumsum([0, *(each["reported"] for each in metrics("run"))])
    assert all(total == totals[round - 1] for round, total in seen)


def test_a_checkpoint_writes_only_the_states_that_changed_and_a_resume_goes_back_behind_a_damaged_one():
    def files():
        return {path.name: path.stat().st_mtime_ns for path in Path("run/states").iterdir()}

    config, parts = small(out="run", rounds=20), {"algorithm": counting([])}
    phones = simulate(config, **parts).phones_averaged
    for rounds in (21, 22):
        before = files()
        simulate(replace(config, rounds=rounds, resume=True), **parts)
    written, last = files().items() - before.items(), metrics("run")[-1]["reported"]
    assert len(written) == last
    assert len(files()) == phones + last  # the checkpoint before needs the states that those replaced

    damaged = Path("run/states", min(written)[0])
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:-1] + b"\1")
    rounds = []
    simulate(replace(config, rounds=23, resume=True), **parts, on_round=lambda record: rounds.append(record.round))
    assert rounds == [22, 23] and damaged.read_bytes() == whole


def test_extras_and_the_broadcast_count_in_bytes_and_in_simulated_time():
    config = small(rounds=2, cohort=12, close="all", dropout_rate=0, pause=0, wire_precision="compact")
    phone = fedkeys.Hardware(1e9, 1e5, 1e5, 0)
    few, many = (simulate(config, algorithm=counting([], size), hardware=lambda _: phone) for size in (1, 50_001))
    assert many.bytes_up - few.bytes_up == 2 * 12 * 200_000
    assert many.bytes_down - few.bytes_down == 12 * 200_000  # the first broadcast is empty
    # A download, and in each round two turns of uploads.
    assert many.simulated_seconds - few.simulated_seconds == pytest.approx((1 + 2 * 2) * 2, abs=0.1)


def test_ditto_takes_twice_as_long_for_fedavgs_global_model_and_scores_each_phones_own():
    config = small(cohort=12, close="all", dropout_rate=0, pause=0)
    plain, ditto = (simulate(replace(config, algorithm=name)) for name in ("fedavg", "ditto"))
    assert ditto.weights_sha256 == plain.weights_sha256 and ditto.bytes_up == plain.bytes_up
    last = [metrics(each.folder)[-1] for each in (plain, ditto)]
    assert last[1]["training_seconds"] == pytest.approx(2 * last[0]["training_seconds"], rel=1e-3)
    assert plain.personal_accuracy is None
    assert last[1]["personal_bits_per_char"] == ditto.personal_bits_per_char < ditto.bits_per_char
    rows = list(csv.DictReader((ditto.folder / "phones.csv").read_text().splitlines()))
    weights = [int(row["held_out_symbols"]) for row in rows]
    assert np.average([float(row["personal_accuracy"]) for row in rows], weights=weights) == pytest.approx(
        ditto.personal_accuracy
    )


def test_under_fedper_a_phone_that_never_reported_types_on_a_global_model_that_has_learned():
    summary = simulate(small(algorithm="fedper", epochs=3), availability=lambda n, _: (0, np.inf) if n else None)
    newcomer, *others = csv.DictReader((summary.folder / "phones.csv").read_text().splitlines())
    assert float(newcomer["personal_bits_per_char"]) == pytest.approx(float(newcomer["bits_per_char"]), rel=1e-2)
    assert float(newcomer["bits_per_char"]) < 5
    other = max(others, key=lambda row: int(row["reported"]))
    assert float(other["personal_bits_per_char"]) != pytest.approx(float(other["bits_per_char"]), rel=1e-2)


def test_an_aggregate_that_is_the_weighted_mean_gives_the_default_run():
    def mean(updates):
        weights = [each.weight for each in updates]
        return {name: np.average([each.change[name] for each in updates], 0, weights) for name in updates[0].change}

    config = small(algorithm="fedavg", clip_norm=0.3, close="buffered")
    own, usual = (
        flatten(load_weights(simulate(config, aggregate=each).folder / "model.safetensors")) for each in (mean, None)
    )
    np.testing.assert_allclose(own, usual, atol=1e-5)


@pytest.mark.parametrize("name", ["median", "trimmed-mean", "krum"])
def test_a_robust_aggregator_learns_where_faulty_phones_ruin_the_mean(name):
    config = small(algorithm="fedavg", cohort=12, close="all", dropout_rate=0, faulty_rate=0.2, rounds=4)
    assert simulate(replace(config, aggregator=name)).bits_per_char < 7
    assert simulate(config).bits_per_char > 8


@pytest.mark.parametrize("privacy", [{"secure": True}, {"dp_noise": 0.001, "dp_times": 8, "dp_gap": 1}])
def test_state_that_stays_on_the_phone_goes_with_masks_and_with_noise(privacy):
    summary = simulate(small(algorithm="ditto", **privacy))
    assert summary.personal_bits_per_char != pytest.approx(summary.bits_per_char, rel=0.01)
    assert (summary.folder / "states").exists() == ("secure" in privacy)


@pytest.mark.parametrize(
    ("settings", "parts", "cause"),
    [
        ({"secure": True, "aggregator": "median"}, {}, "median.* needs to see single reports"),
        ({"secure": True}, {"aggregate": len}, "aggregate needs to see single reports"),
        ({"secure": True}, {"algorithm": Algorithm(aggregate=len)}, "aggregate needs to see single reports"),
        ({"dp_noise": 1, "aggregator": "krum"}, {}, "Krum is no plain sum"),
        ({"dp_noise": 1}, {"aggregate": len}, "aggregate is no plain sum"),
        ({"trim": 0.1}, {}, "trim would have no effect"),
        ({"algorithm": "scaffold", "proximal": 0.1}, {}, "proximal would have no effect"),
        ({"aggregator": "krum"}, {"algorithm": Algorithm(aggregate=len)}, "aggregator would have no effect"),
        ({"algorithm": "fedavg"}, {"algorithm": Algorithm()}, "algorithm would have no effect"),
        ({"workers": "ray"}, {"algorithm": Algorithm(client_update=len)}, "must import your algorithm"),
        ({}, {"algorithm": "ditto"}, "takes a fedkeys.Algorithm"),
        ({}, {"aggregate": lambda updates: updates}, "aggregate's result must be.*embedding.weight"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, parts, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        simulate(small(**settings), **parts)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"client_update": lambda task: task.model}, "must return a fedkeys.LocalResult"),
        ({"client_update": lambda _: LocalResult({"output.bias": 0})}, r"output.bias of shape \(\).*\(258,\)"),
        ({"client_update": lambda _: LocalResult({"outptu": 0})}, "outptu.*no such name"),
        ({"client_update": lambda _: LocalResult({}, extras={"n": 1})}, "extra_shapes there is no such name"),
        ({"client_update": lambda _: LocalResult({}, state={"past": [1]})}, "state must be a dictionary"),
        ({"client_update": lambda task: task.gradient({}, task.batches[0])}, "no embedding.weight"),
        ({"client_update": lambda task: task.loss(task.model, [np.array([1, 999])])}, "batch must be"),
        ({"client_update": lambda task: task.gradient(task.model, task.batches)}, "batch must be"),
        ({"personal_model": lambda _: None}, "personal_model's result must be"),
        ({"broadcast": lambda _: [1]}, "broadcast's result must be"),
        ({"extra_shapes": lambda _: {"n": 3}}, "extra_shapes gave"),
        ({"extra_shapes": lambda _: {"n": (4_000, 4_000)}}, "numbers would travel"),
        ({"defaults": {"seed": 1}}, "can't set seed"),
        ({"client_update": "scaffold"}, "takes a function"),
    ],
)
def test_a_mistake_in_an_algorithm_is_named(parts, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        simulate(small(), algorithm=Algorithm(**parts))


def test_a_client_update_cannot_spoil_the_model_that_other_phones_share():
    with pytest.raises(ValueError, match="read-only"):
        simulate(small(), algorithm=Algorithm(client_update=lambda task: task.model["output.bias"].fill(0)))


def test_a_task_has_the_loss_and_a_generator_and_its_algorithm_may_bring_the_servers_parts():
    def client_update(task):
        level = {name: 0 * value for name, value in task.model.items()}
        assert task.loss(level, task.batches[0]) == pytest.approx(np.log(258))
        return LocalResult({"output.bias": task.rng.random(258)})

    algorithm = Algorithm(
        client_update=client_update,
        selection=lambda candidates, *_: candidates[:1],
        server_step=lambda change, memory, _: ({name: -value for name, value in change.items()}, memory),
        defaults={"init_gain": 0.0},
    )
    first, again = (simulate(small(dropout_rate=0, workers=workers), algorithm=algorithm) for workers in (1, 2))
    weights = load_weights(first.folder / "model.safetensors", Architecture(4, 8).shapes)
    assert (first.weights_sha256, first.phones_averaged) == (again.weights_sha256, 1)
    assert weights["output.bias"].mean() == pytest.approx(-8 / 2, abs=0.2) and not weights["output.weight"].any()
