"""Buffered and timed rounds, and the corrections for their biases."""

import csv
from collections import Counter

import numpy as np
import pytest
from support.federation import DEADLINE, Federation
from support.processes import NETWORK, TINY, metrics

import fedkeys
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.transfers import decode_vector
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.corpora.text import PhoneText, dealt_by_word
from fedkeys.device_sim.phone.jobs import TrainJob
from fedkeys.device_sim.phone.update import ReceivedModel, train
from fedkeys.models.weights import Architecture, initial_weights


def buffered(names="abc", **plan):
    return Federation(names, cohort=1, over_select=len(names), buffered=True, **plan).open_round()


def test_a_buffered_report_outlives_its_round_and_is_damped_by_its_staleness():
    federation = buffered()
    for _ in range(3):
        federation.report("a", 1.0)
        federation.wait(1)
    assert federation.work["b"].invite.model.version == 0
    federation.report("b", 8.0)
    assert federation.model == pytest.approx(3 + 8 / (1 + 3) ** 0.5)
    assert [(each.invited, each.reported, each.late) for each in federation.records] == [(1, 1, 0)] * 4


def test_a_buffered_phone_that_leaves_is_replaced_at_once_and_a_silent_one_expires():
    federation = Federation("abc", cohort=1, over_select=2, buffered=True).open_round()
    leaver, slow = federation.work
    federation.vanish(leaver)
    federation.settle()
    [newcomer] = federation.work.keys() - {slow}
    assert newcomer != leaver
    federation.wait(DEADLINE)
    assert (federation.records[0].dropped, federation.records[0].late) == (1, 2)


def test_a_phone_can_fetch_its_model_after_the_round_has_moved_on():
    federation = Federation("ab", cohort=1, over_select=2, buffered=True)
    federation.settle()
    federation.tick(1)
    held = [each for each in federation.in_flight if each[0] == "b"]
    federation.in_flight = [each for each in federation.in_flight if each[0] != "b"]
    federation.wait(1)
    federation.report("a", 1.0)
    federation.in_flight += held
    federation.settle()
    assert not np.frombuffer(federation.work["b"].model_data, np.float32).any()


@pytest.mark.parametrize("settings", [{"close": "buffered", "max_examples": 5}, {"secure": True, "max_examples": 5}])
def test_a_resume_with_work_in_flight_changes_no_bit(settings):
    usual = TINY | settings | {"devices": 30, "cohort": 4, "rounds": 6, "broker": "memory"}
    whole = fedkeys.simulate(fedkeys.Config(**usual))
    fedkeys.simulate(fedkeys.Config(**usual, out="halves"), stop_when=lambda record: record.round == 3)
    resumed = fedkeys.simulate(fedkeys.Config(out="halves", resume=True))
    assert (resumed["rounds"], resumed["weights_sha256"]) == (6, whole["weights_sha256"])


def test_a_seldom_heard_phone_is_boosted_in_its_invitation():
    federation = Federation("ab", correct_rates=True).open_round()
    for _ in range(3):
        federation.report("a", 0.0)
        federation.wait(DEADLINE)
        federation.open_round()
    boosts = {name: work.invite.boost for name, work in federation.work.items()}
    assert boosts["b"] / boosts["a"] == pytest.approx((3 + 1) / (0 + 1))


def test_the_phone_applies_both_corrections():
    architecture = Architecture(2, 3)
    offer = Offer.of(initial_weights(architecture, 0), 0, Encoding.FP32, {}, None)

    def report(**corrections):
        work = fedkeys.LocalWork(window=10, batch_size=1, seconds=4)
        invite = Invite(1, 1, offer.ref, work, 0, Encoding.FP32, 1e3, 10**6, 9, **corrections)
        job = TrainJob("a", invite, PhoneText([b"abc" * 33], []), chars_per_second=10)
        trained = train(job, ReceivedModel(offer.ref, offer.data))
        return trained.report, decode_vector(trained.change, architecture.size, Encoding.FP32)

    (plain, change), (corrected, scaled) = report(), report(boost=0.5, usual_steps=10)
    assert (plain.steps, plain.weight, corrected.weight) == (4, 40, 0.5 * 100)
    np.testing.assert_allclose(scaled, change * 10 / 4, rtol=1e-6)


def test_a_phone_scores_its_held_out_text_and_trains_on_the_rest():
    offer = Offer.of(initial_weights(Architecture(2, 3), 0), 0, Encoding.FP32, {}, None)
    invite = Invite(1, 1, offer.ref, fedkeys.LocalWork(), 0, Encoding.FP32, 1e3, 10**6, 9)
    first, second = (
        train(TrainJob("a", invite, PhoneText([b"abc" * 10], [held_out])), ReceivedModel(offer.ref, offer.data))
        for held_out in (b"held", b"held out")
    )
    assert (first.report.chars, first.report.scored, second.report.scored) == (30 + 1, 4 + 1, 8 + 1)
    assert first.change == second.change


def test_in_timed_rounds_fast_phones_train_more_and_the_summary_says_who_took_part():
    texts = [["some words"] * 10 + ["more words " * 10] * 2] * 2
    config = fedkeys.Config(**NETWORK, workers=1, close="timed", deadline=30, rounds=2, dropout_rate=0, broker="memory")
    speeds = [fedkeys.Hardware(speed, 1e6, 1e6, 0.01) for speed in (11, 44)]
    summary = fedkeys.simulate(config, texts=texts, hardware=speeds.__getitem__)
    assert metrics(summary.folder)[0]["chars_trained"] == 20 * (11 + 44)
    assert summary["participation"]["p50"] == 2
    assert summary["accuracy_spread"]["p50"] == summary["accuracy"]
    rows = list(csv.DictReader((summary.folder / "phones.csv").read_text().splitlines()))
    assert [(row["phone"], row["reported"]) for row in rows] == [("phone-0000", "2"), ("phone-0001", "2")]


def test_the_kept_model_is_an_average_of_the_late_ones():
    federation = Federation("a", averaging=1.0)
    for _ in range(3):
        federation.open_round().report("a", 1.0)
    assert federation.model == pytest.approx(3)
    assert federation.coordinator.state.model["output.bias"] == pytest.approx((1 + 2 + 3) / 3)


def test_the_skewed_split_keeps_every_word_and_gives_each_phone_only_a_few():
    messages = [b"a b c d e f g h i j k l"] * 5
    hands = [b" ".join(hand).split() for hand in dealt_by_word(messages, 3, 0, "test")]
    assert Counter(word for hand in hands for word in hand) == Counter(b" ".join(messages).split())
    assert [len(set(hand)) for hand in hands] == [4, 4, 4]
