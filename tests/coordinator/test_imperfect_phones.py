"""One buggy phone, or many silent ones, beside honest phones."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.federation import DEADLINE, Federation, trained

from fedkeys import Algorithm
from fedkeys.algorithms.tuned import freshest_first
from fedkeys.broker.masking.encoding import Tallies, encode_report
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import CheckIn, Encoding, Outcome, Report, seal, unseal
from fedkeys.broker.protocol.transfers import announce, norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.plan import Timing
from fedkeys.coordinator.trust import Trust
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.phone.jobs import Declined, Trained, TrainJob
from fedkeys.device_sim.phone.update import ReceivedModel, train
from fedkeys.models.weights import Architecture, initial_weights

SMALL = Architecture(2, 3, 1)
TEXT = PhoneText([b"see you at the station"] * 2, [b"see you"])
WORKS = [
    LocalWork(window=10, batch_size=2),
    LocalWork(window=10, batch_size=2, max_examples=4, max_scored=20),
    LocalWork(window=10, batch_size=2, seconds=0.5),
]


def counts(most):
    return st.sampled_from([0, 1, 10**6, 10**7, most]).map(lambda count: min(count, most)) | st.integers(0, most)


CLAIMS = st.fixed_dictionaries(
    dict.fromkeys(("weight", "chars", "scored"), counts(10**7) | counts(2**53))
    | {"steps": counts(2**53), "correct": counts(10**7), "loss": counts(10**6), "bits": counts(10**15)}
)


def honest_result(federation, name):
    work = federation.work[name]
    try:
        return train(TrainJob(name, work.invite, TEXT), ReceivedModel(work.invite.model, work.model_data))
    except ProtocolError as error:
        return Declined(error.reason)


@settings(max_examples=40)
@given(
    st.lists(CLAIMS, min_size=1, max_size=3),
    st.sampled_from(WORKS),
    st.sampled_from(["ab", "abc", "abcde"]),
    st.booleans(),
    st.none() | st.floats(-1e6, 1e6),
    st.booleans(),
)
@example([{"steps": 10**6}], WORKS[0], "abcde", False, 0.1, False)
@example([{"steps": 10**6}], WORKS[2], "ab", False, None, True)
def test_honest_phones_finish_whatever_one_phone_reports(claims, work, names, rates, change, alone_at_first):
    corrected = {"correct_steps": True, "correct_rates": rates, "defended": change is not None}
    federation = Federation(names, SMALL, selection=freshest_first, work=work, rounds=6, **corrected)
    federation.coordinator.state.weights = initial_weights(SMALL, 0)
    for number in range(6):
        federation.open_round()
        result = honest_result(federation, "a")
        if change is not None:
            result = trained(federation.work["a"].invite, np.full(SMALL.size, change), 1)
        federation.finish("a", Trained(replace(result.report, **claims[number % len(claims)]), result.change))
        if alone_at_first and number < 2:
            federation.wait(DEADLINE)
            continue
        for name in list(federation.work):
            assert (federation.work[name].invite.usual_steps or 0) <= 4 * 4  # honest phones take 4 at most
            federation.finish(name, honest_result(federation, name))
        federation.settle()
        assert all(federation.phones[name].outcome.refusal is None for name in names[1:])
    assert federation.coordinator.finished
    assert all((record.train_loss or 0) <= 100 for record in federation.records)
    assert norm(federation.model) < 50


def masked_result(federation, name, value=0.001, **tallies):
    invite, rng = federation.work[name].invite, np.random.default_rng(0)
    change = np.full(federation.size, value, np.float32)
    data = encode_report(change, Tallies(invite.scale.max_weight, **tallies), invite.scale, rng)
    return Trained(Report(invite.assignment, invite.model.version, announce(data, invite.encoding)), data)


@settings(max_examples=15)
@given(counts(2**53), counts(2**53), st.sampled_from(WORKS))
@example(10**6, 100, WORKS[0])
@example(10**6, 10**6, WORKS[2])
def test_a_masked_count_of_steps_has_a_bound_too(steps, chars, work):
    federation = Federation(work=work, correct_steps=True, secure=True)
    for _ in range(3):
        for name in list(federation.open_round().work):
            claim = {"steps": steps, "chars": chars} if name == "a" else {"steps": 2, "chars": 40}
            federation.finish(name, masked_result(federation, name, **claim))
        federation.settle()
        assert federation.coordinator.state.usual_steps <= (32 if steps <= chars + 80 else 1)


def test_steps_that_an_earlier_release_believed_are_not_passed_on():
    federation = Federation(correct_steps=True)
    federation.coordinator.state.usual_steps = 1e5
    assert federation.open_round().work["a"].invite.usual_steps == 1


def test_simulated_phones_are_believed_however_unequal():
    federation = Federation(correct_steps=True, trust=Trust()).open_round()
    for name, count in zip("abc", (1, 1, 9_997), strict=True):
        good = federation.result(name, 0.0)
        report = replace(good.report, steps=count, scored=count, correct=count * (name == "c"))
        federation.finish(name, Trained(report, good.change))
    federation.settle()
    assert (federation.coordinator.state.usual_steps, federation.records[0].cohort_accuracy) == (3_333, 9_997 / 9_999)


def test_the_defence_bounds_extras_too():
    seen = []
    algorithm = Algorithm(broadcast=lambda result: seen.append(norm(result.extras["more"])) or {})
    federation = Federation(defended=True, algorithm=algorithm, extras={"more": (4,)})
    for sizes in [(1, 1, 1), (1, 1, 400)]:
        federation.open_round()
        for name, size in zip("abc", sizes, strict=True):
            good = federation.result(name, 0.0)
            data = good.change + np.full(4, size / 2, "<f4").tobytes()
            federation.finish(name, Trained(replace(good.report, transfer=announce(data, Encoding.FP32)), data))
        federation.settle()
    assert seen == pytest.approx([3, 1 + 1 + 10])


def test_a_masked_sum_is_believed_no_further_than_the_work_that_was_asked_for():
    federation = Federation(work=WORKS[1], correct_steps=True, secure=True)
    for name in list(federation.open_round().work):
        federation.finish(name, masked_result(federation, name, chars=2**53, steps=30, nats=1e15))
    federation.settle()
    assert (federation.records[0].chars_trained, federation.coordinator.state.usual_steps) == (3 * 40, 2)


@pytest.mark.parametrize("work", WORKS[:2])
def test_one_phones_scores_cannot_pass_for_the_rounds(work):
    federation = Federation("abcdefghij", work=work).open_round()
    for name in list(federation.work):
        good, claim = federation.result(name, 0.0), {"scored": 200, "correct": 0, "chars": 200}
        if name == "a":
            claim = {"scored": 10**7, "correct": 10**7, "chars": 10**7, "loss": 1e6}
        federation.finish(name, Trained(replace(good.report, **claim), good.change))
    federation.settle()
    assert federation.records[0].cohort_accuracy < 0.6
    assert federation.records[0].train_loss < 60


def test_one_phone_cannot_raise_the_defences_bounds_round_after_round():
    federation = Federation("ab", defended=True)
    for _ in range(5):
        federation.open_round().report("a", 0.01, 100)
        federation.report("b", 1.0, 10**6)
    assert federation.open_round().work["a"].invite.max_weight <= 4_000


@pytest.mark.parametrize(("diverging", "ends"), [("a", False), ("ab", True)])
def test_one_phones_word_that_training_diverges_does_not_end_the_run(diverging, ends):
    federation = Federation("ab")
    for _ in range(3):
        federation.open_round()
        for name in diverging:
            federation.finish(name, Declined(Refusal.DIVERGED))
        federation.wait(DEADLINE) if not ends else federation.settle()
    shared = federation.coordinator.state.roster.divergence_is_shared
    assert shared == ends


def all_report(federation, result):
    done = len(federation.records)
    while len(federation.records) == done:
        federation.wait(1)
        for name in list(federation.work):
            federation.finish(name, result(name))
        federation.settle()


@pytest.mark.parametrize("plan", [{}, {"secure": True}, {"buffered": True}, {"cohort": 1}], ids=str)
def test_phones_that_have_reported_keep_a_share_of_every_round(plan):
    plan = {"cohort": 10, "over_select": 1.3} | plan
    federation = Federation("abcdefghijklmno", selection=freshest_first, **plan)

    def result(name):
        return masked_result(federation, name) if "secure" in plan else federation.result(name, 0.0)

    for _ in range(3):
        all_report(federation, result)
    for _ in range(12):
        for number in range(200):  # again and again, so that none is ever written off as silent
            federation.inject(f"silent-{number}", CheckIn("first"))
        all_report(federation, result)
    assert min(record.reported for record in federation.records) >= plan["cohort"] / 2
    assert sum(record.reported == plan["cohort"] for record in federation.records) >= 13
    assert any(member.invited for name, member in federation.coordinator.state.roster.members.items() if "-" in name)


@pytest.mark.parametrize("deadline", [1, 3])
def test_a_phone_that_sends_no_keys_leaves_the_others_time_to_report(deadline):
    federation = Federation("abcd", secure=True, timing=Timing(deadline, gather=0.2, retry=2))
    federation.settle()
    del federation.phones["d"]
    while not federation.records:
        federation.wait(0.1)
        for name in list(federation.work):
            federation.finish(name, masked_result(federation, name))
    assert (federation.records[0].reported, federation.records[0].late) == (3, 1)


def answers(federation, name, payload):
    effects = federation.coordinator.receive(federation.topics.up(name), payload, federation.now)
    return [effect.message for effect in effects]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("steps", -1, "$.message.steps"),
        ("chars", 1.5, "$.message.chars"),
        ("loss", 1e7, "<= 1000000"),
        ("loss", float("nan"), "invalid character"),
        ("transfer", None, "$.message.transfer"),
        ("assignment", "first", "$.message.assignment"),
        ("base", 5, "base must be 0"),
        ("scored", 10**8, "10000000 at most"),
    ],
)
def test_a_phone_hears_at_once_what_was_wrong_with_its_report(field, value, words):
    federation = Federation("ab").open_round()
    report = federation.result("a", 1.0).report
    envelope = json.loads(seal(federation.coordinator.stamp, report))
    envelope["message"][field] = value
    [outcome] = answers(federation, "a", json.dumps(envelope).encode())
    assert (outcome.assignment, words in outcome.detail) == (report.assignment, True)
    assert unseal(seal(federation.coordinator.stamp, outcome))[1] == outcome
    federation.report("b", 1.0)
    assert (federation.records[0].rejected, federation.records[0].late) == (1, 0)


def test_any_other_unreadable_message_is_answered_and_ends_nothing():
    federation = Federation("a").open_round()
    check_in = seal(federation.coordinator.stamp, CheckIn("first", text_size=-1))
    [outcome] = answers(federation, "a", check_in)
    assert outcome == Outcome(0, Refusal.MALFORMED, "Expected `int` >= 0 - at `$.message.text_size`")
    assert federation.phones["a"].receive(seal(federation.coordinator.stamp, outcome), federation.now) == []
    federation.report("a", 1.0)
    assert federation.records[0].reported == 1
