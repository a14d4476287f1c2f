"""Masks and noise in the state machines, and in whole runs."""

import stat
from pathlib import Path

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st
from support.federation import DEADLINE, Federation, finish_masked, trained
from support.processes import NETWORK, PHONES, TINY, metrics, summary

import fedkeys
from fedkeys.broker.masking.encoding import Words
from fedkeys.broker.protocol.messages import Chunk, Report, unseal
from fedkeys.config.defaults import with_defaults
from fedkeys.config.overriding import overridden
from fedkeys.coordinator.state import decode_checkpoint
from fedkeys.models.weights import flatten, load_weights

SMALL = TINY | {"rounds": 4, "devices": 30, "max_examples": 5, "broker": "memory"}
NAMES = "abcdefg"


def test_a_masked_round_averages_its_cohort_and_no_single_report_is_in_the_open():
    federation, sent = Federation(NAMES, secure=True, cohort=5, over_select=1.4).open_round(), []
    scale = federation.work["a"].invite.scale
    for name in NAMES[:5]:
        finish_masked(federation, name, NAMES.index(name))
        while federation.in_flight:
            sent.append(unseal(federation.in_flight[0][2])[1])
            federation.deliver()
    assert federation.model[:7] == pytest.approx([0.2] * 5 + [0] * 2)
    assert (federation.records[0].reported, federation.records[0].late, federation.records[0].chars_trained) == (
        5,
        2,
        500,
    )
    assert {(each.weight, each.chars) for each in sent if isinstance(each, Report)} == {(0, 0)}
    uploads = [Words(each.data, scale.bits).values for each in sent if isinstance(each, Chunk)]
    assert [np.count_nonzero(words) > federation.size - 2 for words in uploads] == [True] * 5


def test_too_few_survivors_drop_the_round_and_the_model_stays():
    federation = Federation(NAMES, secure=True).open_round()
    for name in "ab":
        finish_masked(federation, name, NAMES.index(name))
    federation.wait(DEADLINE)
    assert not federation.model.any()
    assert (federation.records[0].reported, federation.records[0].refusals) == (0, {"round_dropped": 2})
    assert federation.phones["a"].outcome.refusal == "round_dropped"


@settings(max_examples=60)
@given(
    st.dictionaries(st.integers(0, 130), st.sampled_from(NAMES), max_size=4),
    st.sets(st.integers(0, 150), max_size=4),
    st.sets(st.sampled_from(NAMES), max_size=2),
)
def test_whenever_phones_vanish_or_messages_are_lost_the_sum_is_the_survivors_or_nothing(vanishing, lost, slow):
    federation = Federation(NAMES, secure=True, rounds=1)
    federation.settle()
    federation.tick(1)
    for step in range(2_000):
        if federation.records:
            break
        if step in vanishing:
            federation.vanish(vanishing[step])
        for name in federation.work.keys() - slow:
            finish_masked(federation, name, NAMES.index(name))
        if not federation.in_flight:
            federation.tick(2)
        elif step in lost:
            del federation.in_flight[0]
        else:
            federation.deliver()
    [record], members = federation.records, federation.coordinator.state.roster.members
    survivors = np.array([members[name].reported for name in NAMES])
    event("summed" if record.reported else "dropped")
    assert record.reported == survivors.sum() not in (1, 2)
    assert federation.model[:7] == pytest.approx(survivors / max(1, record.reported), abs=1e-7)
    assert record.reported >= 7 - len(slow) or vanishing or lost


def test_an_open_report_is_refused_in_a_masked_round():
    federation = Federation("abc", secure=True).open_round()
    federation.phones["a"].masker = None
    federation.finish("a", trained(federation.work["a"].invite, np.ones(federation.size), 1))
    federation.settle()
    assert federation.phones["a"].outcome.refusal == "wrong_shape"


def test_a_masked_run_repeats_and_learns_what_the_plain_one_does():
    plain_average = SMALL | {"algorithm": "fedavg", "close": "all"}
    runs = [fedkeys.simulate(fedkeys.Config(**plain_average, secure=secure)) for secure in (True, True, False)]
    assert runs[0]["weights_sha256"] == runs[1]["weights_sha256"]
    masked, plain = (flatten(load_weights(run.folder / "model.safetensors")) for run in runs[1:])
    np.testing.assert_allclose(masked, plain, atol=1e-4)
    for key in ("chars_trained", "cohort_accuracy", "train_loss"):
        assert metrics(runs[0].folder)[0][key] == pytest.approx(metrics(runs[2].folder)[0][key])


def test_masks_and_noise_work_across_processes_and_a_kill(programs, broker):
    fleet = programs.fedkeys("spawn", **PHONES, broker=broker)
    private = {"dp_epsilon": 50, "dp_times": 12, "dp_gap": 1, "max_examples": 5, "rounds": 12, "cohort": 5}
    programs.frozen_after(3, "coordinator", "--secure", **NETWORK, **private, broker=broker, out="run").die()
    assert stat.S_IMODE(Path("run/noise.key").stat().st_mode) == 0o600
    programs.fedkeys("coordinator", "--resume", out="run").ends_with(0)
    fleet.ends_with(0)
    assert summary("run")["reported"] >= 30
    assert summary("run")["privacy"]["epsilon"] == pytest.approx(50, rel=0.01)
    assert not Path("run/noise.key").exists()


@pytest.mark.parametrize("secure", [False, True])
def test_the_noise_in_a_real_runs_model_has_the_scale_that_was_accounted_for(secure):
    one_round = SMALL | {"algorithm": "fedavg", "rounds": 1, "hidden": 32, "cohort": 8, "clip_norm": 0.05}
    noised, faint = (fedkeys.simulate(fedkeys.Config(**one_round, dp_noise=z, secure=secure)) for z in (4.0, 0.001))
    noise = np.subtract(*(flatten(load_weights(run.folder / "model.safetensors")) for run in (noised, faint)))
    assert noise.std() == pytest.approx(4.0 * 0.05 / 8, rel=0.03)
    assert noised["privacy"]["epsilon"] == pytest.approx(metrics(noised.folder)[-1]["epsilon"], rel=0.01)
    assert not noised["privacy"]["repeatable"]


def test_limits_on_taking_part_hold_across_a_resume_which_cannot_pass_epsilon():
    private = SMALL | {"devices": 14, "cohort": 4, "rounds": 10, "dp_epsilon": 3, "dp_times": 2, "dp_gap": 3}
    whole = fedkeys.simulate(fedkeys.Config(**private, dp_repeatable=True))
    fedkeys.simulate(fedkeys.Config(**private, dp_repeatable=True, out="run"), stop_when=lambda r: r.round == 4)
    assert fedkeys.simulate(fedkeys.Config(out="run", resume=True))["weights_sha256"] == whole["weights_sha256"]
    for phone in range(14):
        rounds = [each["round"] for each in metrics("run") if each["fleet"][phone] == "r"]
        assert len(rounds) <= 2
        assert all(gap >= 3 for gap in np.diff(rounds))
    assert whole["participation"]["most"] == 2
    assert whole["privacy"]["repeatable"]
    with pytest.raises(fedkeys.InputError, match="promised ε = 3"):
        fedkeys.simulate(fedkeys.Config(out="run", resume=True, rounds=40))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"secure": True, "defence": "clip"}, 'defence="clip" needs to see single reports'),
        ({"secure": True, "close": "buffered"}, 'close="buffered" needs to see'),
        ({"secure": True, "cohort": 2}, "fewer than 3 reports"),
        ({"dp_epsilon": 8, "split": "iid"}, 'split="iid" spreads one person'),
        ({"dp_epsilon": 8, "devices": 2_000}, "copies the text"),
        ({"dp_delta": 1e-5}, "dp_delta would have no effect. It applies only with noise"),
    ],
)
def test_what_would_undo_privacy_is_refused_by_name(settings, cause):
    with pytest.raises(fedkeys.InputError) as refusal:
        fedkeys.simulate(fedkeys.Config(**SMALL | settings))
    assert cause in str(refusal.value)


def test_a_finished_private_run_keeps_no_phones_state_and_no_key():
    folder = fedkeys.simulate(fedkeys.Config(**SMALL, secure=True, dp_epsilon=8)).folder
    [file] = (folder / "checkpoints").iterdir()
    assert decode_checkpoint(file.read_bytes()).world == b""
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not (folder / "noise.key").exists()


def test_a_fleet_that_spreads_people_over_phones_refuses_a_private_run(programs, broker):
    programs.fedkeys("coordinator", **NETWORK, dp_noise=1, broker=broker)
    programs.fedkeys("spawn", **PHONES, split="iid", broker=broker).says("promises differential").ends_with(2)


def test_such_a_fleet_also_refuses_a_private_run_that_takes_over_from_a_plain_one(programs, broker):
    plain = programs.fedkeys("coordinator", **NETWORK, rounds=10**6, broker=broker, out="plain")
    fleet = programs.fedkeys("spawn", **PHONES, split="iid", broker=broker).says("is there").says("This fleet has")
    plain.die()
    programs.fedkeys("coordinator", **NETWORK, dp_noise=1, rounds=1, broker=broker, out="private")
    fleet.says("promises differential").ends_with(2)


def test_masks_that_can_never_have_three_phones_end_the_run():
    Path("trace.csv").write_text("phone,start,end\na,0,600\nb,9000,9600\nc,20000,20600\n")
    with pytest.raises(fedkeys.RunError, match="3 phones online at once"):
        fedkeys.simulate(fedkeys.Config(**SMALL | {"devices": 3}, secure=True, availability="trace.csv"))


def test_flags_over_a_runs_own_file_bring_their_own_defaults():
    def over(stored, **flags):
        return with_defaults(overridden(with_defaults(fedkeys.Config(**stored)), fedkeys.Config(**flags)))

    assert over({"algorithm": "fedavg"}, dp_epsilon=8).weighting == "uniform"
    assert over({}, dp_epsilon=8).selection == "random"
    assert over({"dp_noise": 1, "dp_times": 2}, dp_epsilon=8, rounds=9).dp_times is None
    assert over({}, close="buffered").pause == 0
