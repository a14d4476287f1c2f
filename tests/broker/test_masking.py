"""Both ends of secure aggregation, joined in memory. Every message, and every phone's state, goes through its bytes."""

import runpy
from itertools import combinations
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fedkeys.broker.masking import shamir
from fedkeys.broker.masking.encoding import Tallies, Words, encode_report, total_of
from fedkeys.broker.masking.graph import CORRUPT, DROPOUT, HararyGraph, least_reach, least_reports, least_shares
from fedkeys.broker.masking.keys import KeyPair, Mask, own_mask
from fedkeys.broker.masking.masked_sum import MaskedSum, RoundDropped
from fedkeys.broker.masking.phone import PhoneMasking
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.masks import MAX_SEATS, Neighbourhood, Revealed, Shares, Survivors
from fedkeys.broker.protocol.scale import Scale

LENGTH = 301
lost = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/lost_rounds.py"))["lost"]
# How far a phone gets. A late one sends no report in time, but stays to reveal.
SILENT, KEYS, SHARES, LATE, REPORTS, STAYS = range(6)


def travelled(message, kind=None):
    return msgspec.json.decode(msgspec.json.encode(message), type=kind or type(message))


def report_of(name, scale, masks=()):
    number = int(name)
    rng = np.random.default_rng(number)
    change = (0.02 * rng.standard_t(3, LENGTH)).astype(np.float32)
    tallies = Tallies(40 + number, 1_000 * number, 2, 90, number, 1.25 * number, 0.5)
    words = Words(bytearray(encode_report(change, tallies, scale, rng)), scale.bits)
    words.apply(masks)
    return bytes(words.data)


class Cohort:
    def __init__(self, fates, reach=None, peak=0.1, seed=0, min_cohorts=None):
        self.fates = {str(number): fate for number, fate in enumerate(fates)}
        self.scale = travelled(Scale.fitted(len(fates), 1.0, 100, peak))
        self.server = MaskedSum(self.fates, self.scale, LENGTH, min_cohorts)
        self.phones = {name: PhoneMasking.start() for name, fate in self.fates.items() if fate >= KEYS}
        self.graph = HararyGraph.of if reach is None else lambda seats: HararyGraph(seats, reach)
        self.rng = np.random.default_rng(seed)
        self.reports, self.accepted, self.revealed = {}, [], {}

    def asked(self, questions, kind, fates):
        for name, question in questions.items():
            if self.fates[name] in fates:
                self.phones[name] = travelled(self.phones[name])
                yield name, self.phones[name], travelled(question, kind)

    def share(self):
        for name, phone in self.phones.items():
            self.server.add_keys(name, travelled(phone.keys))
        neighbourhoods = self.server.introduce(self.rng, self.graph)
        for name, phone, question in self.asked(neighbourhoods, Neighbourhood, range(SHARES, STAYS + 1)):
            self.server.add_shares(name, travelled(phone.share(question), Shares))
        return self.server.forward()

    def report(self, spoil=lambda name, data: data):
        for name, phone, shares in self.asked(self.share(), Shares, (LATE, REPORTS, STAYS)):
            try:
                self.reports[name] = report_of(name, self.scale, phone.masks(shares))
            except ProtocolError:
                continue
            if self.fates[name] != LATE:
                self.server.add_report(name, spoil(name, self.reports[name]))
                self.accepted.append(name)
        return self

    def reveal(self, spoil=lambda revealed: revealed):
        for name, phone, survivors in self.asked(self.server.close(), Survivors, (LATE, STAYS)):
            if name in self.reports:
                self.revealed[name] = travelled(phone.reveal(survivors), Revealed)
                self.server.add_revealed(name, spoil(self.revealed[name]))
        return self

    def seat(self, name):
        return self.phones[name].neighbourhood.seat

    def recovered(self, name):
        """From all that the coordinator was told."""
        seat = self.seat(name)
        told = {self.seat(holder): each[seat] for holder, each in self.revealed.items() if seat in each}
        return shamir.combine(told)

    def check(self, total):
        plain = [Words(report_of(name, self.scale), self.scale.bits).values.astype(np.int64) for name in self.accepted]
        numbers, count = sum(map(int, self.accepted)), len(self.accepted)
        assert np.array_equal(total.change, sum(plain) * self.scale.step)
        expected = Tallies(
            40 * count + numbers, 1_000 * numbers, 2 * count, 90 * count, numbers, 1.25 * numbers, count / 2
        )
        assert total.tallies == expected


FATES = st.sampled_from([STAYS] * 9 + [SILENT, KEYS, SHARES, LATE, LATE, REPORTS])


@settings(max_examples=40)
@given(st.lists(FATES, min_size=1, max_size=13), st.sampled_from([None, 0.1]))
def test_a_complete_graph_gives_the_exact_sum_whenever_the_thresholds_are_met(fates, peak):
    cohort, members = Cohort(fates, peak=peak), sum(fate >= KEYS for fate in fates)
    reported, answered = sum(fate >= REPORTS for fate in fates), fates.count(LATE) + fates.count(STAYS)
    if reported >= max(3, members / 3) and answered > members / 2:
        assert cohort.report().reveal().server.can_unmask
        cohort.check(cohort.server.unmask())
    else:
        with pytest.raises(RoundDropped):
            cohort.report().reveal().server.unmask()


def test_a_sparse_graph_gives_the_exact_sum_or_drops_the_round():
    summed = set()

    @settings(max_examples=40)
    @given(st.lists(FATES, min_size=10, max_size=18), st.integers(2, 4), st.integers(0, 100))
    def play(fates, reach, seed):
        cohort = Cohort(fates, reach, seed=seed)
        try:
            cohort.check(cohort.report().reveal().server.unmask())
        except RoundDropped:
            summed.add("dropped")
        else:
            summed.add("whole" if set(fates) == {STAYS} else "recovered")

    play()
    assert summed >= {"dropped", "recovered"}


def test_the_benchmark_loses_exactly_the_rounds_that_real_masks_lose():
    outcomes = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        cohort = Cohort(np.where(rng.random(16) < 0.3, SHARES, STAYS), reach=5, seed=seed).report()
        stays = np.isin(range(16), [cohort.seat(name) for name in cohort.accepted])
        try:
            cohort.check(cohort.reveal().server.unmask())
            outcomes.append(False)
        except RoundDropped:
            outcomes.append(True)
        assert lost(HararyGraph(16, 5), stays[None]) == [outcomes[-1]]
    assert 5 < sum(outcomes) < 25


@pytest.mark.parametrize("invited", [130, 1_300])
def test_under_one_round_in_a_hundred_is_lost_when_a_third_of_a_large_cohort_vanishes(invited):
    stays = np.random.default_rng(0).random((500, invited)) >= 0.35
    assert lost(HararyGraph.of(invited), stays).mean() < 0.01
    assert lost(HararyGraph(invited, 20), stays).mean() > 0.1


@pytest.mark.parametrize("seats", [200, 1_300, limits.PHONES])
def test_the_degree_is_the_least_that_keeps_both_bounds(seats):
    def majority(holders, share):
        chances = np.ones(1)
        for _ in range(holders):
            chances = np.convolve(chances, [1 - share, share])
        return seats * chances[holders // 2 + 1 :].sum()

    holders = 2 * least_reach(seats) + 1
    assert majority(holders, DROPOUT) < 0.01 <= majority(holders - 2, DROPOUT)
    assert majority(holders, CORRUPT) + seats * (CORRUPT + DROPOUT) ** least_reach(seats) < 2**-40


def test_a_phone_with_under_127_neighbours_sees_the_whole_round():
    assert all(len(HararyGraph.of(seats).around(0)) >= min(seats, 127) for seats in range(3, 200))


def test_a_report_among_fewer_than_its_phone_was_promised_stays_masked_and_the_round_goes_on():
    # Five come. That is too few for phone 0, and without it too few for phone 1.
    cohort = Cohort([STAYS] * 5 + [LATE] * 2, min_cohorts={"0": 6, "1": 5, "2": 3}).report().reveal()
    assert cohort.server.survivors == {"2", "3", "4"}
    cohort.accepted = ["2", "3", "4"]
    cohort.check(cohort.server.unmask())
    assert [cohort.recovered(name) for name in "01"] == [cohort.phones[name].pairing_secret for name in "01"]


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0, 4, 5, 6, 7]), min_size=6, max_size=6))
def test_the_sum_is_the_largest_that_keeps_every_promise(demands):
    cohort = Cohort([STAYS] * 6, min_cohorts={str(number): each for number, each in enumerate(demands)}).report()
    size = max(size for size in range(7) if sum(each <= size for each in demands) >= size)
    cohort.accepted = [str(number) for number, each in enumerate(demands) if each <= size]
    if size < 3:
        with pytest.raises(RoundDropped):
            cohort.reveal()
    else:
        cohort.check(cohort.reveal().server.unmask())


def test_a_phone_refuses_to_go_on_with_fewer_than_it_was_promised():
    cohort = Cohort([STAYS] * 6)
    shares, phone = cohort.share()["0"], cohort.phones["0"]
    with pytest.raises(ProtocolError, match="too few neighbours"):
        phone.masks(shares, min_cohort=7)
    phone.masks(shares, min_cohort=6)
    with pytest.raises(ProtocolError, match="too few survivors"):
        phone.reveal([cohort.seat("0"), *list(shares)[1:]], min_cohort=6)
    assert len(phone.reveal(list(shares), min_cohort=6)) == 6  # its own report isn't among them


def test_late_phones_save_a_round_of_five_reports_and_four_are_too_few():
    assert (least_reports(13), least_shares(13)) == (5, 7)
    cohort = Cohort([STAYS] * 5 + [LATE] * 2 + [SHARES] * 6).report().reveal()
    cohort.check(cohort.server.unmask())
    with pytest.raises(RoundDropped, match="4 phones sent reports, and it takes 5"):
        Cohort([STAYS] * 4 + [LATE] * 9).report().server.close()


def test_nothing_is_revealed_if_the_survivors_fall_into_groups():
    cohort = Cohort([STAYS] * 12, reach=2)
    for name, shares in cohort.share().items():
        if cohort.seat(name) not in (0, 1, 6, 7):
            cohort.server.add_report(name, report_of(name, cohort.scale, cohort.phones[name].masks(shares)))
    with pytest.raises(RoundDropped, match="separate groups"):
        cohort.server.close()


@given(st.integers(1, 5), st.sets(st.integers(0, 13), min_size=1))
def test_connectedness_agrees_with_a_search(reach, seats):
    circle, found = HararyGraph(14, reach), {min(seats)}
    for _ in seats:
        found = {near for seat in found for near in circle.around(seat) & seats}
    assert circle.connects(seats) == (found == seats)


def test_a_late_report_stays_masked():
    cohort = Cohort([LATE] + [STAYS] * 5).report().reveal()
    with pytest.raises(ProtocolError) as refused:
        cohort.server.add_report("0", cohort.reports["0"])
    assert refused.value.reason is Refusal.LATE
    cohort.check(cohort.server.unmask())

    late, secret = cohort.phones["0"], cohort.recovered("0")
    assert secret == late.pairing_secret
    assert all(cohort.recovered(name) == cohort.phones[name].own_secret for name in cohort.accepted)
    me, keys = late.neighbourhood.seat, late.neighbourhood.keys
    words, plain = Words(bytearray(cohort.reports["0"]), 16), Words(report_of("0", cohort.scale), 16)
    words.apply([KeyPair(secret).mask(me, seat, keys[seat].pairing).opposite() for seat in keys if seat != me])
    assert np.mean(words.values == plain.values) < 0.02 and words.values.std() > 15_000
    assert not set(words.tallies) & set(plain.tallies)
    # What is left is the one mask that nobody gave a share of.
    words.apply([own_mask(late.own_secret).opposite()])
    assert words.data == plain.data


def test_an_accepted_report_stays_masked_without_its_own_mask():
    cohort = Cohort([STAYS] * 4).report().reveal()
    words = Words(bytearray(cohort.reports["0"]), 16)
    words.apply([own_mask(cohort.recovered("0")).opposite()])
    assert np.mean(words.values == Words(report_of("0", cohort.scale), 16).values) < 0.02


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 5), max_size=6, unique=True), max_size=6))
def test_no_phone_gives_both_kinds_of_share_or_answers_for_too_few(requests):
    phone, given_up = Cohort([STAYS] * 5).report().phones["0"], set()
    for seats in [*requests, [0, 1, 2, 3, 4], [0, 1, 2]]:
        try:
            given_up |= phone.reveal(seats).items()
            assert len(seats) >= 3
        except ProtocolError:
            pass
        phone = travelled(phone)
    assert sorted(seat for seat, _ in given_up) == [0, 1, 2, 3, 4]


def test_a_phone_repeats_its_answers_and_refuses_other_questions():
    cohort = Cohort([STAYS] * 5)
    shares, phone = cohort.share()["0"], cohort.phones["0"]
    neighbourhood, (seat, sealed) = phone.neighbourhood, next(iter(shares.items()))
    fewer = {other: each for other, each in shares.items() if other != seat}
    for wrong in ({**fewer, seat: sealed[::-1]}, {**fewer, seat: phone.sent[seat]}, {**fewer, 9: sealed}, {}):
        with pytest.raises(ProtocolError):
            phone.masks(wrong)
    with pytest.raises(ProtocolError, match="before shares"):
        phone.reveal([0, 1, 2])
    assert phone.masks(shares) == phone.masks(shares) and phone.share(neighbourhood) == phone.sent
    with pytest.raises(ProtocolError, match="second set"):
        phone.masks(fewer)
    with pytest.raises(ProtocolError, match="second neighbourhood"):
        phone.share(replace(neighbourhood, seat=seat))
    with pytest.raises(ProtocolError, match="without this phone"):
        PhoneMasking.start().share(neighbourhood)
    alone = PhoneMasking.start()
    with pytest.raises(ProtocolError, match="too few"):
        alone.share(Neighbourhood(0, {0: alone.keys}))


def test_the_coordinator_refuses_bad_answers_and_goes_on():
    cohort = Cohort([STAYS] * 4 + [LATE])
    server, keys = cohort.server, cohort.phones["0"].keys

    def refusal(add, *answer):
        with pytest.raises(ProtocolError) as refused:
            add(*answer)
        return refused.value.reason

    assert refusal(server.add_keys, "0", replace(keys, pairing=bytes(32))) is Refusal.MALFORMED
    assert refusal(server.add_keys, "stranger", keys) is Refusal.UNINVITED
    assert refusal(server.add_report, "0", report_of("0", cohort.scale)) is Refusal.MALFORMED
    cohort.report()
    assert server.waiting_for == {"4"}
    assert refusal(server.add_report, "0", cohort.reports["0"]) is Refusal.DUPLICATE
    assert refusal(server.add_report, "4", cohort.reports["4"][:-2]) is Refusal.WRONG_SHAPE
    assert refusal(server.add_keys, "4", keys) is Refusal.LATE
    cohort.check(cohort.reveal().server.unmask())


@pytest.mark.parametrize("victim", ["0", "4"])
def test_a_wrong_share_of_either_kind_drops_the_round(victim):
    cohort = Cohort([STAYS] * 4 + [LATE]).report()
    cohort.reveal(lambda revealed: revealed | {cohort.seat(victim): shamir.new_secret()})
    with pytest.raises(RoundDropped, match="wrong share"):
        cohort.server.unmask()


@pytest.mark.parametrize("damage", ["one bit", "no masks"])
def test_a_damaged_report_drops_the_round(damage):
    cohort = Cohort([STAYS] * 4)

    def spoil(name, data):
        spoiled = data[:-1] + bytes([data[-1] ^ 1]) if damage == "one bit" else report_of(name, cohort.scale)
        return spoiled if name == "0" else data

    with pytest.raises(RoundDropped, match="damaged"):
        cohort.report(spoil).reveal().server.unmask()


def test_no_secret_serves_twice():
    phones = [PhoneMasking.start() for _ in range(2)]
    assert len({each for one in phones for each in (one.channel_secret, one.pairing_secret, one.own_secret)}) == 6
    first, second = (shamir.split(phones[0].own_secret, range(3), 2) for _ in range(2))
    assert len({phones[0].own_secret, *first.values(), *second.values()}) == 7


def test_a_secret_takes_exactly_its_threshold_of_shares():
    secret = shamir.new_secret()
    shares = shamir.split(secret, [0, 1, 5, 77, limits.PHONES - 1], 3)
    for count in range(1, 6):
        for chosen in combinations(shares.items(), count):
            assert (shamir.combine(dict(chosen)) == secret) == (count >= 3)


def test_the_largest_cohorts_messages_fit():
    seats, keys = range(limits.PHONES - MAX_SEATS, limits.PHONES), PhoneMasking.start().keys
    assert 2 * least_reach(limits.PHONES) < MAX_SEATS
    neighbourhood, shares = Neighbourhood(0, dict.fromkeys(seats, keys)), dict.fromkeys(seats, bytes(92))
    for message, kind in ((neighbourhood, Neighbourhood), (shares, Shares)):
        assert travelled(message, kind) == message and len(msgspec.json.encode(message)) < 0.9 * limits.MESSAGE_BYTES


def unmasked(change, weight, scale, seed=0):
    data = encode_report(np.asarray(change, np.float32), Tallies(weight), scale, np.random.default_rng(seed))
    return total_of(Words(data, scale.bits), scale, 1)


@pytest.mark.parametrize("value", [0.3e-4, -0.3e-4, 0.0])
def test_rounding_is_unbiased_and_keeps_zeros(value):
    scale = Scale.fitted(13, 1.0, 100, peak=0.1)
    total = unmasked(np.full(100_000, value), 50, scale)
    assert scale.bits == 16 and abs(value) < scale.step
    assert total.change.mean() / total.shares == pytest.approx(value, rel=0.03)


def test_a_change_is_clipped_then_weighted_then_clamped():
    total = unmasked([6.0, -8.0], 50, Scale.fitted(13, 1.0, 100, peak=None))
    assert total.change == pytest.approx([0.3, -0.4], abs=1e-6) and total.shares == 0.5
    clamped = unmasked([0.06, -0.8], 500, Scale.fitted(13, 1.0, 100, peak=0.1))
    assert clamped.change == pytest.approx([0.06, -0.15], abs=1e-4) and clamped.tallies.weight == 100
    assert clamped.peak == pytest.approx(0.8)
    assert unmasked([1.0], 0, Scale.fitted(13, 1.0, 100, peak=None)).shares == 0
    with pytest.raises(ProtocolError, match="not_finite"):
        unmasked([np.nan], 1, Scale.fitted(13, 1.0, 100, peak=None))


@pytest.mark.parametrize("invited", [1, 2, 13, 16, 17, 1_000])
def test_the_sum_of_everyone_invited_cannot_overflow(invited):
    scale = Scale.fitted(invited, 10.0, 1, peak=0.1)
    data = encode_report(np.float32([5, -5]), Tallies(1, chars=2**70), scale, np.random.default_rng(0))
    words = Words.zeros(2, scale.bits)
    for _ in range(invited):
        words.add(Words(data, scale.bits))
    total = total_of(words, scale, invited)
    assert total.change == pytest.approx([0.15 * invited, -0.15 * invited]) and total.tallies.chars > 2**62


@given(
    st.lists(st.floats(-1e3, 1e3, width=32), min_size=1, max_size=50),
    st.floats(1e-3, 10),
    st.integers(0, 200),
    st.sampled_from([1, 13, limits.PHONES]),
)
def test_for_privacy_no_report_is_longer_than_the_bound(change, max_norm, weight, invited):
    scale = Scale.for_privacy(invited, max_norm, 100)
    rounded = unmasked(change, weight, scale).change
    assert sum(round(value / scale.step) ** 2 for value in rounded) <= scale.levels**2
    exact = np.array(change) * min(weight / 100, 1) * max_norm / max(np.linalg.norm(change), max_norm)
    assert rounded == pytest.approx(exact, abs=scale.step + 2e-7 * max_norm)


@pytest.mark.parametrize("bits", [16, 32])
def test_masks_that_threads_share_out_add_up_as_they_do_one_by_one(monkeypatch, bits):
    monkeypatch.setattr("fedkeys.broker.masking.encoding.default_workers", lambda: 8)
    masks = [Mask(bytes([number] * 16), subtract=number % 3 == 0) for number in range(130)]
    together, one_by_one = (Words.of(range(8), np.arange(1001.0), bits) for _ in range(2))
    together.apply(masks)
    for mask in masks:
        one_by_one.apply([mask])
    assert together.data == one_by_one.data
    assert not together.intact
