"""The phones' text, batches and availability."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.corpora.corpora import load_corpus
from fedkeys.corpora.corpus import Corpus
from fedkeys.corpora.text import PhoneText, Population, phone_texts
from fedkeys.device_sim.fleet.availability import DAY, HOUR, Diurnal
from fedkeys.device_sim.fleet.fleet import Fleet
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.device_sim.training.batches import batches_for, plan_batches


@given(st.lists(st.integers(2, 30), min_size=1, max_size=6), st.sampled_from(["person", "iid"]), st.booleans())
def test_held_out_text_is_the_newest_fifth_and_never_trained_on(sizes, split, tuning):
    people = {str(person): [f"{person}-{number}" for number in range(size)] for person, size in enumerate([9, *sizes])}
    newest = {message.encode() for said in people.values() for message in said[-max(1, len(said) // 5) :]}
    population = Population.of(Corpus(people))
    texts = phone_texts(population.for_tuning() if tuning else population, None, split, 0)
    training = [message for text in texts for message in text.training]
    held_out = [message for text in texts for message in text.held_out]
    assert len({*training, *held_out}) == len(training) + len(held_out)
    assert newest.isdisjoint(training)
    assert newest.isdisjoint(held_out) if tuning else newest == set(held_out)


def test_the_built_in_corpora():
    chat = Population.of(load_corpus("chat"))
    assert (len(chat.owners), len(chat.strangers)) == (635, 680)
    assert max(len(b"".join(owner.training + owner.held_out).decode()) for owner in chat.owners) <= 20_000
    plays = load_corpus("shakespeare").people
    assert "To be, or not to be: that is the question:" in plays["hamlet: HAMLET"]
    assert not [line for lines in plays.values() for line in lines if set(line) & set("_[\\")]


@given(st.lists(st.binary(min_size=1, max_size=30), max_size=9), st.booleans(), st.sampled_from([None, 1, 3]))
def test_an_epoch_has_every_target_once(messages, packed, batch_size):
    work = LocalWork(epochs=2, batch_size=batch_size, window=8, packed=packed)
    batches = plan_batches(messages, work, np.random.default_rng(0))
    targets = Counter(int(symbol) for step in batches.steps for example in step for symbol in example[1:])
    assert targets == Counter([*b"".join(messages), *[256] * len(messages)] * 2)
    assert batches.chars == 2 * batches.weight == targets.total()


def test_capped_work_is_a_different_sample_each_time():
    messages, work = [b"%d" % number for number in range(500)], LocalWork(window=10, max_examples=4)
    first, second = (plan_batches(messages, work, np.random.default_rng(seed)) for seed in (0, 1))
    assert first.weight == second.weight == 40
    assert not np.array_equal(first.steps, second.steps)


def test_the_daily_rhythm_matches_the_published_figures():
    rhythm, hours = Diurnal(0), np.arange(24, 24 * 13)
    online = np.zeros((1_500, len(hours)), bool)
    for phone, row in enumerate(online):
        times, after = (hours - rhythm.time_zone(phone)) * HOUR, 0
        while after < 14 * DAY and (session := rhythm.next_session(phone, after)):
            row |= (session.start <= times) & (times < session.end)
            after = session.end
    by_hour, by_phone = online.reshape(-1, 24).mean(axis=0), online.mean(axis=1)
    assert (online.mean(), by_hour[4], by_hour[13]) == pytest.approx((0.081, 0.120, 0.057), abs=0.01)
    assert np.percentile(by_phone, [50, 90]) == pytest.approx([0.04, 0.22], abs=0.025)
    assert np.mean([rhythm.next_session(phone, 0) is None for phone in range(1_500)]) == pytest.approx(0.29, abs=0.03)


@given(
    st.lists(st.binary(max_size=30), max_size=12),
    st.builds(
        LocalWork,
        epochs=st.integers(1, 3),
        window=st.integers(2, 20),
        packed=st.booleans(),
        max_examples=st.none() | st.integers(1, 12),
        seconds=st.none() | st.floats(0.1, 3),
    ),
)
def test_the_clock_charges_a_phone_for_exactly_the_characters_in_its_batches(messages, work):
    fleet = Fleet([PhoneText(messages, [])], Diurnal(0), lambda _: MEDIAN_PHONE)
    invite = Invite(1, 1, None, work, 0, Encoding.FP32, 1, 1, 0)
    batches = batches_for("phone-0000", invite, messages, MEDIAN_PHONE.chars_per_second)
    assert fleet.chars_to_train(0, invite) == sum(len(example) - 1 for step in batches.steps for example in step)
