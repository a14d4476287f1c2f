"""What is refused, by either end, and what a report that passes can do at worst."""

import numpy as np
import pytest
from msgspec.structs import replace
from support.federation import Federation, trained

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import CheckIn, Chunk, Encoding, Fetch, Stamp, Tensor, Transfer, Welcome, seal
from fedkeys.broker.protocol.transfers import announce, norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.device_sim.phone.faults import corrupted
from fedkeys.device_sim.phone.jobs import Trained


def announcing(**fields):
    return lambda good, _invite: Trained(replace(good.report, **fields), good.change)


def sending(values):
    return lambda good, invite: trained(invite, np.full(len(good.change) // 4, values), 1)


SPOILED = [
    ("wrong_shape", lambda _good, invite: trained(invite, [1.0, 2.0], 1)),
    ("wrong_type", announcing(transfer=Transfer(Encoding.COMPACT, 132, 0))),
    ("oversized", announcing(transfer=Transfer(Encoding.FP32, 2**50, 0))),
    ("oversized", lambda good, _: Trained(good.report, good.change + b"more")),
    ("truncated", lambda good, _: Trained(good.report, good.change[:-4])),
    ("malformed", lambda good, _: Trained(good.report, good.change[::-1])),
    ("malformed", announcing(correct=11)),
    ("not_finite", sending(np.nan)),
    ("not_finite", sending(np.inf)),
    ("absurd_norm", sending(1e30)),
    ("absurd_weight", announcing(weight=10**12)),
    ("stale", announcing(base=7)),
]


@pytest.mark.parametrize(("reason", "spoil"), SPOILED)
def test_a_bad_report_is_refused_and_counted_and_the_round_goes_on(reason, spoil):
    federation = Federation("ab").open_round()
    federation.finish("a", spoil(federation.result("a", 5.0), federation.work["a"].invite))
    federation.report("b", 1.0)
    [record] = federation.records
    assert (record.reported, record.rejected, record.refusals) == (1, 1, {reason: 1})
    assert reason.replace("_", " ") in record.describe()
    assert federation.phones["a"].outcome.refusal == reason
    assert federation.model == pytest.approx(1.0)


def test_strays_are_counted_by_reason():
    federation = Federation("abc", cohort=2, over_select=1.5).open_round()
    first, late = federation.result("a", 1.0), federation.result("c", 9.0)
    federation.report("a", 1.0)
    federation.inject("a", first.report)
    federation.inject("a", Chunk(first.report.assignment, 0, first.change))
    federation.inject("stranger", late.report)
    federation.inject("c", late.report, Stamp("test", "abc", 0))
    federation.inject("c", seal(federation.coordinator.stamp, late.report).replace(b'"version":1', b'"version":2'))
    federation.inject("c", b"x" * (limits.MESSAGE_BYTES + 1))
    federation.inject("c", Welcome())
    federation.inject("\x1b[2J", CheckIn("x"))
    federation.report("b", 1.0)
    federation.inject("c", late.report)
    assert federation.records[0].refusals == {
        "duplicate": 1,
        "uninvited": 1,
        "stale": 1,
        "unknown_version": 1,
        "oversized": 1,
        "malformed": 2,
    }
    assert federation.coordinator.state.refusals == {"late": 1}
    assert federation.model == pytest.approx(1.0)
    assert set(federation.coordinator.state.roster.members) == set("abc")


def test_check_ins_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "PHONES", 2)
    federation = Federation("abc").open_round()
    assert set(federation.work) == {"a", "b"}
    assert federation.coordinator.state.refusals == {"too_many_phones": 1}


def test_a_flood_of_fetches_gets_a_bounded_answer():
    coordinator = Federation("a").coordinator
    fetch = seal(coordinator.stamp, Fetch(0, [0]))
    answers = [effect for n in range(2_000) for effect in coordinator.receive(f"fedkeys/test/up/x{n}", fetch, 0.0)]
    assert len(answers) == limits.CHUNKS_IN_FLIGHT


@pytest.mark.parametrize(
    ("reason", "fields"),
    [
        ("oversized", {"tensors": (Tensor("vast", (4_096, 4_096)),)}),
        ("wrong_shape", {"tensors": (Tensor("twice", (1,)),) * 2, "transfer": announce(b"four", Encoding.FP32)}),
        ("wrong_shape", {"transfer": announce(b"tiny", Encoding.FP32)}),
    ],
)
def test_a_phone_declines_a_model_that_cannot_be_right(reason, fields):
    federation = Federation("a").open_round()
    invite = federation.work["a"].invite
    bad = replace(invite, assignment=2, model=replace(invite.model, **fields))
    *_, answer = federation.phones["a"].receive(seal(federation.coordinator.stamp, bad), 0)
    assert answer.message.reason == reason
    assert federation.phones["a"].download is None


def test_the_defence_clips_to_the_last_rounds_medians():
    federation = Federation(defended=True).open_round()
    for name in "abc":
        federation.report(name, 0.01, 100)
    federation.open_round()
    federation.report("a", 0.01, 100)
    federation.report("b", 0.01, 100)
    federation.report("c", -10.0, 1_000_000)
    # The liar counts as 1.2 times the median change, at twice the median weight.
    assert federation.model == pytest.approx(0.01 + (0.01 * 200 - 0.012 * 200) / 400, rel=1e-4)


def test_the_defence_believes_no_more_weight_than_the_work_asked_for():
    work = LocalWork(window=10, max_examples=5)
    federation = Federation("ab", work=work, defended=True).open_round()
    federation.report("a", 0.01, 50)
    federation.report("b", -0.01, 5_000)
    assert federation.model == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize(("fault", "agreement"), [("flip", -1), ("noise", 0)])
def test_a_faulty_phones_report_passes_every_check_and_moves_the_model_tenfold(fault, agreement):
    federation = Federation("a").open_round()
    honest = np.full(federation.size, 0.01, np.float32)
    change, weight = corrupted(fault, honest, 7, np.random.default_rng(0))
    federation.report("a", change, weight)
    assert (federation.records[0].reported, weight) == (1, 70)
    assert norm(federation.model) == pytest.approx(10 * norm(honest), rel=1e-3)
    assert federation.model @ honest / (10 * norm(honest) ** 2) == pytest.approx(agreement, abs=0.1)
