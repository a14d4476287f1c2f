"""Phones that insist on masks or on a large sum, or are slow to deal, in the state machines."""

import numpy as np
import pytest
from support.federation import DEADLINE, Federation, finish_masked

from fedkeys.broker.protocol.messages import CheckIn, Keys, unseal


def insisting(names, demands, *, announced=True, **plan):
    """Without `announced`, the coordinator hasn't heard of the demand."""
    federation = Federation(names, **plan)
    federation.settle()
    for name, least in demands.items():
        federation.phones[name].min_cohort = least
        if announced:
            federation.phone_does(name, federation.phones[name].check_in(0))
    return federation.open_round()


@pytest.mark.parametrize(
    ("demands", "plan", "invited"),
    [
        ({"a": 3}, {}, "bcde"),
        ({"a": 3, "b": 5}, {"secure": True}, "abcde"),
        ({"a": 5}, {"secure": True, "cohort": 4, "over_select": 2}, "bcde"),
        ({"a": 6, "b": 5}, {"secure": True, "cohort": 10}, "cde"),
        ({"a": 6, "b": 4}, {"secure": True, "cohort": 10}, "bcde"),
    ],
)
def test_a_phone_is_invited_only_to_rounds_that_can_meet_its_demand(demands, plan, invited):
    assert "".join(sorted(insisting("abcde", demands, **plan).work)) == invited


def test_phones_that_insist_use_up_no_rounds_of_a_run_that_cannot_satisfy_them():
    for federation in (insisting("abc", dict.fromkeys("abc", 3)), insisting("abc", {"a": 4}, secure=True, cohort=9)):
        federation.wait(DEADLINE)
        assert not federation.records and federation.coordinator.round is None
    federation.inject("d", CheckIn("first"))
    assert federation.open_round().coordinator.round.wanted == 4


@pytest.mark.parametrize(("secure", "least", "declines"), [(False, 3, True), (True, 4, True), (True, 3, False)])
def test_an_invitation_without_the_promise_is_declined_before_any_training(secure, least, declines):
    federation = insisting("abcde", {"a": least}, announced=False, secure=secure)
    assert set(federation.work) == set("bcde" if declines else "abcde")
    assert not declines or federation.phones["a"].outcome.refusal == "wrong_type"


@pytest.mark.parametrize(("reporting", "summed"), [("abcde", "abcde"), ("abcd", "bcd")])
def test_a_report_counts_only_among_as_many_as_its_owner_demands(reporting, summed):
    federation = insisting("abcdefg", {"a": 5}, secure=True)
    for name in reporting:
        finish_masked(federation, name, "abcdefg".index(name))
    federation.wait(DEADLINE)
    assert federation.model[:7] == pytest.approx([(name in summed) / len(summed) for name in "abcdefg"])
    assert federation.records[0].reported == len(summed)
    assert federation.phones["a"].outcome.refusal == (None if "a" in summed else "round_dropped")


def test_a_stage_lasts_while_a_slow_fleets_answers_keep_coming():
    federation = Federation("abcdefg", secure=True)
    federation.settle()
    federation.tick(1)
    while federation.in_flight:
        if isinstance(unseal(federation.in_flight[0][2])[1], Keys):
            federation.now += 0.7  # for all seven, longer than a stage
        federation.deliver()
    assert [len(phone.masker.masks) for phone in federation.phones.values()] == [7] * 7


@pytest.mark.parametrize(("answer", "busy"), [("keys", "bcdefg"), ("shares", "defg"), ("reveal", "defg")])
def test_a_stage_waits_for_a_busy_fleet_that_the_round_cannot_do_without(answer, busy):
    federation, resumes = Federation("abcdefg", secure=True, rounds=1), 20
    while not federation.records:
        for name in list(federation.work):
            finish_masked(federation, name, "abcdefg".index(name))
        held = [
            federation.now < resumes
            and topic[-4:] in [f"up/{name}" for name in busy]
            and f'"{answer}"'.encode() in data
            for _, topic, data in federation.in_flight
        ]
        federation.tick(1) if all(held) else federation.deliver(held.index(False))
    assert federation.now >= resumes and federation.records[0].reported == 7


def test_a_round_of_130_gives_the_exact_sum_when_46_vanish():
    names = [f"p{number}" for number in range(130)]
    federation = Federation(names, secure=True).open_round()
    sizes = [len(federation.phones[name].masker.secrets.neighbourhood.keys) for name in names]
    assert set(sizes) == {130}
    for name in names[:46]:
        federation.vanish(name)
    for number in range(46, 130):
        finish_masked(federation, names[number], number)
    federation.settle()
    assert federation.model[:130] == pytest.approx((np.arange(130) >= 46) / 84, abs=1e-6)
