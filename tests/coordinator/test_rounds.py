"""A round's rules, with both ends joined in memory."""

import math

import numpy as np
import pytest
from support.federation import DEADLINE, Federation

from fedkeys.aggregators.sum import FixedPoint
from fedkeys.algorithms.interface import Algorithm, Candidate
from fedkeys.algorithms.tuned import freshest_first
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import CheckIn, Gone, Grant, Outcome, Stamp, seal, unseal
from fedkeys.coordinator.plan import Timing
from fedkeys.coordinator.round import Stage
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.device_sim.phone.machine import Activity
from fedkeys.errors import RunError
from fedkeys.simulation.hindsight import waited_for


def counts(record):
    return record.invited, record.reported, record.dropped, record.late


def test_all_report_and_the_average_is_the_one_worked_out_on_paper():
    federation = Federation().open_round()
    for name, value, weight in [("a", 1.0, 10), ("b", 2.0, 30), ("c", -0.5, 60)]:
        federation.report(name, value, weight)
    assert federation.model == pytest.approx((10 + 60 - 30) / 100)
    assert counts(federation.records[0]) == (3, 3, 0, 0)
    assert federation.records[0].describe() == "round 1: averaged 3 of 3 invited (0 dropped, 0 late)"


def test_uniform_weighting_ignores_the_amount_of_text():
    federation = Federation("ab", uniform=True).open_round()
    federation.report("a", 1.0, 1)
    federation.report("b", 2.0, 99)
    assert federation.model == pytest.approx(1.5)


def test_one_report_is_averaged_at_the_deadline_and_no_sooner():
    federation = Federation().open_round()
    federation.report("b", 0.25, 7)
    federation.wait(DEADLINE - 1)
    assert not federation.records
    federation.wait(1)
    assert federation.model == pytest.approx(0.25)
    assert counts(federation.records[0]) == (3, 1, 0, 2)
    assert not federation.work


def test_without_a_report_the_model_stays():
    federation = Federation().open_round()
    federation.wait(DEADLINE)
    assert counts(federation.records[0]) == (3, 0, 0, 3)
    assert not federation.model.any()


@pytest.mark.parametrize("uniform", [False, True])
def test_reports_of_zero_examples_leave_the_model_as_it_was(uniform):
    federation = Federation("ab", uniform=uniform).open_round()
    federation.report("a", 3.0, 0)
    federation.report("b", 3.0, 0)
    assert federation.records[0].reported == 2
    assert not federation.model.any()


def test_a_late_report_never_enters_the_next_round():
    federation = Federation("ab").open_round()
    federation.finish("a", federation.result("a", 9.0))
    federation.deliver(), federation.deliver()  # the report and its grant
    late, federation.in_flight = federation.in_flight, []
    federation.wait(DEADLINE)
    federation.open_round()
    federation.finish("a", federation.result("a", 1.0))
    federation.deliver()
    federation.in_flight[:0] = late  # the old change comes just when the new one has its grant
    federation.report("b", 1.0)
    assert federation.model == pytest.approx(1.0)
    assert counts(federation.records[1]) == (2, 2, 0, 0)


def test_a_change_that_arrives_at_the_deadline_is_late_even_if_the_timer_has_not_fired_yet():
    federation = Federation("ab").open_round()
    federation.finish("a", federation.result("a", 9.0))
    federation.deliver(), federation.deliver()  # the report and its grant
    federation.now += DEADLINE
    federation.settle()
    assert counts(federation.records[0]) == (2, 0, 0, 2)
    assert not federation.model.any()


def test_an_over_selected_round_closes_when_its_cohort_is_full():
    federation = Federation("abcde", cohort=2, over_select=1.3).open_round()
    first, second, _ = federation.work
    federation.report(first, 1.0)
    federation.report(second, 1.0)
    assert counts(federation.records[0]) == (3, 2, 0, 1)


def test_a_round_closes_when_nobody_is_left_to_wait_for():
    federation = Federation("ab").open_round()
    federation.vanish("a")
    federation.report("b", 1.0)
    assert counts(federation.records[0]) == (2, 1, 1, 0)


def test_the_will_of_an_earlier_connection_is_ignored():
    federation = Federation("a").open_round()
    federation.phone_does("a", federation.phones["a"].connected("second", federation.now))
    federation.inject("a", Gone("first"))
    federation.report("a", 1.0)
    assert counts(federation.records[0]) == (1, 1, 0, 0)


def test_a_phone_that_restarts_without_its_assignment_is_not_waited_for():
    federation = Federation("a").open_round()
    federation.inject("a", CheckIn("restarted"), Stamp("test"))
    assert counts(federation.records[0]) == (1, 0, 1, 0)


def test_hours_with_nobody_online_are_not_rounds():
    federation = Federation("a")
    federation.vanish("a")
    for _ in range(10):
        federation.wait(3_600)
    assert not federation.records
    federation.phone_does("a", federation.phones["a"].connected("back", federation.now))
    federation.open_round().report("a", 1.0)
    assert [record.round for record in federation.records] == [1]


def test_a_frozen_phone_costs_one_deadline_and_is_not_invited_again():
    federation = Federation("ab")
    federation.settle()
    del federation.phones["b"]
    federation.open_round().wait(1)
    federation.report("a", 1.0)
    federation.wait(DEADLINE)
    federation.open_round().report("a", 1.0)
    assert [counts(record) for record in federation.records] == [(2, 1, 0, 1), (1, 1, 0, 0)]


def test_a_fraction_is_of_the_fleet_but_limited_to_the_phones_that_are_there():
    assert len(Federation("abcdef", fraction=0.5).open_round().work) == 3
    assert Federation("abc", fraction=0.5, fleet_size=100).open_round().coordinator.round.wanted == 3


def test_only_a_few_phones_upload_at_once_and_a_stalled_grant_passes_on():
    federation = Federation("abcdefghij").open_round()
    for name in list(federation.work):
        federation.finish(name, federation.result(name, 1.0))
    for _ in range(10):
        federation.deliver()
    granted = [name for name, _, payload in federation.in_flight if isinstance(unseal(payload)[1], Grant)]
    assert len(granted) == limits.UPLOADS_AT_ONCE
    for name in granted:
        del federation.phones[name]
    federation.in_flight.clear()
    federation.wait(11)
    federation.wait(DEADLINE)
    assert federation.records[0].reported == 2


def test_no_two_phones_share_weights_in_memory():
    federation = Federation("ab").open_round()
    first, second = (decode_model(work.invite.model, work.model_data) for work in federation.work.values())
    for name, tensor in first.items():
        tensor += 1
        assert not second[name].any()
    assert not federation.model.any()


def test_a_phone_ignores_an_earlier_life_of_its_coordinator():
    federation = Federation("a").open_round()
    phone, outcome = federation.phones["a"], Outcome(1, None)
    phone.receive(seal(Stamp("test", "abc", 0), outcome), federation.now)
    assert phone.activity is Activity.TRAINING
    phone.receive(seal(Stamp("test", "abc", 1), outcome), federation.now)
    assert phone.activity is Activity.IDLE


def test_a_step_that_is_not_finite_never_reaches_the_model():
    federation = Federation("a", algorithm=Algorithm(server_lr=lambda _: float("nan"))).open_round()
    with pytest.raises(RunError, match="NaN or huge, so it was not applied"):
        federation.report("a", 1.0)
    assert not federation.model.any()


def test_the_order_of_reports_changes_no_bit():
    rng = np.random.default_rng(0)
    reports = [(rng.standard_normal(100, np.float32) * 10.0**-power, 1 + 7 * power) for power in range(8)]
    means = set()
    for _ in range(5):
        average = FixedPoint(100)
        for index in rng.permutation(8):
            average.add(*reports[index])
        means.add(average.total.tobytes())
    assert len(means) == 1


def test_the_freshest_text_is_chosen_first():
    candidates = [Candidate("a", 9, 9, 0.5), Candidate("b", 2, 2, 2.0), Candidate("c", 0, 0, 0.0)]
    assert [each.phone for each in freshest_first(candidates, 2, np.random.default_rng(0))] == ["c", "a"]


def test_phones_that_never_make_the_deadline_do_not_crowd_out_the_others():
    federation = Federation("abcd", selection=freshest_first, cohort=2)
    for _ in range(8):
        for name in {"c", "d"} & set(federation.open_round().work):
            federation.report(name, 1.0)
        if federation.coordinator.round:
            federation.wait(DEADLINE)
    assert sum(record.reported for record in federation.records) >= 8


def test_a_phone_that_misses_the_roll_call_is_not_waited_for():
    federation = Federation("ab", timing=Timing(math.inf, retry=5)).open_round()
    federation.coordinator.ask_for_check_ins(federation.now)
    federation.phone_does("a", federation.phones["a"].check_in(federation.now))
    federation.report("a", 1.0)
    for _ in range(4):
        federation.wait(5)
    assert counts(federation.records[0]) == (2, 1, 1, 0)


def test_a_round_refuses_a_transition_that_is_not_in_its_table():
    federation = Federation("ab").open_round()
    round = federation.coordinator.round
    with pytest.raises(AssertionError, match="from working to accepted"):
        round.move("a", Stage.ACCEPTED)
    round.move("a", Stage.DROPPED)
    with pytest.raises(AssertionError, match="from dropped to working"):
        round.move("a", Stage.WORKING)
    assert +round.stages == {Stage.DROPPED: 1, Stage.WORKING: 1}


@pytest.mark.parametrize(("buffered", "expected"), [(False, ["b", "a"]), (True, ["b", "a", "c"])])
def test_the_coordinator_predicts_whose_work_it_would_wait_for(buffered, expected):
    coordinator = Federation("abcd", cohort=2, over_select=2, buffered=buffered).open_round().coordinator
    assert waited_for(coordinator, {"a": (20, 21), "b": (10, 11), "c": (30, 31), "d": (500, 501)}) == expected
