"""Both state machines on links with a speed, in simulated time, with the patience that they have in wall time."""

import heapq
import itertools
from collections import defaultdict

import numpy as np
import pytest
from support.federation import Federation, trained

from fedkeys.broker.masking.encoding import Tallies, encode_report
from fedkeys.broker.protocol.messages import Encoding, Fetch, Report
from fedkeys.broker.protocol.transfers import announce
from fedkeys.coordinator.plan import Timing
from fedkeys.deployment.phone import PATIENCE
from fedkeys.device_sim.phone.jobs import Trained
from fedkeys.models.weights import Architecture

FAST, STEP = 1e8, 0.25


class Linked(Federation):
    """Each party has a link to the broker, which carries one message after another in each direction."""

    def __init__(self, coordinator_rate=FAST, phone_rate=FAST, *, flexible=True, **plan):
        timing, names = Timing(30, retry=2, flexible=flexible), "abcdefghijklm"
        plan |= {"cohort": 10, "over_select": 1.3, "timing": timing, "encoding": Encoding.COMPACT}
        super().__init__(names, Architecture(32, 256, 1), **plan)
        self.rates = dict.fromkeys(names, phone_rate) | {None: coordinator_rate}
        self.free_at, self.travelling, self.order = defaultdict(float), [], itertools.count()
        self.acknowledged_at = {}
        for phone in self.phones.values():
            phone.patience = PATIENCE

    def carry(self, party, direction, payload):
        self.free_at[party, direction] = (
            max(self.now, self.free_at[party, direction]) + len(payload) / self.rates[party]
        )
        return self.free_at[party, direction]

    def send(self):
        previous = at_broker = None
        for message in self.in_flight:
            recipient, topic, payload = message
            if len(payload) > 4_096 and self.acknowledged_at.get((topic, payload), 0) > self.now and recipient is None:
                continue  # as on a real link, a chunk isn't sent again while its copy waits
            if payload is not previous:  # a broadcast goes up once
                at_broker = self.carry(topic.split("/")[-1] if recipient is None else None, "up", payload)
            previous, self.acknowledged_at[topic, payload] = payload, at_broker
            heapq.heappush(self.travelling, (at_broker, next(self.order), "at the broker", message))
        self.in_flight = []

    def backlog(self, party):
        return max(self.free_at[party, "up"], self.free_at[party, "down"]) - self.now

    def result(self, name):
        invite, change = self.work[name].invite, np.full(self.size, 0.001, np.float32)
        if not invite.scale:
            return trained(invite, change, 1)
        data = encode_report(change, Tallies(invite.scale.max_weight), invite.scale, np.random.default_rng(0))
        return Trained(Report(invite.assignment, invite.model.version, announce(data, invite.encoding)), data)

    def run(self, rounds):
        step = 0
        while len(self.records) < rounds:
            step += 1
            self.send()
            while self.travelling and self.travelling[0][0] <= step * STEP:
                self.now, _, where, message = heapq.heappop(self.travelling)
                if where == "at the broker":
                    arrives = self.carry(message[0], "down", message[2])
                    heapq.heappush(self.travelling, (arrives, next(self.order), "there", message))
                else:
                    self.in_flight.append(message)
                    self.deliver()
                    self.send()
            self.now = step * STEP
            if self.backlog(None) > 1:
                self.coordinator.congested(self.now)
            self.coordinator_does(self.coordinator.tick(self.now))
            for name, phone in self.phones.items():
                if name in self.work:
                    self.finish(name, self.result(name))
                self.phone_does(name, phone.tick(self.now, link_busy=self.backlog(name) > 0))
            assert self.now < 300 * rounds
        return self.records


def bytes_by_round(records):
    return np.diff([0, *(record.bytes_down + record.bytes_up for record in records)])


@pytest.mark.parametrize(
    "links",
    [
        {"coordinator_rate": 250_000, "flexible": False},
        {"coordinator_rate": 30_000},
        {"phone_rate": 30_000},
        {"phone_rate": 8_000},
    ],
    ids=str,
)
def test_ten_rounds_on_a_slow_link_are_full_and_move_no_more_than_the_first(links):
    records = Linked(**links).run(10)
    assert [record.reported for record in records] == [10] * 10
    assert max(moved := bytes_by_round(records)) <= 1.5 * moved[0]


@pytest.mark.parametrize("links", [{"coordinator_rate": 250_000}, {"phone_rate": 30_000}], ids=str)
def test_masked_rounds_on_a_slow_link_are_full(links):
    assert [record.reported for record in Linked(**links, secure=True).run(3)] == [10] * 3


def test_buffered_rounds_on_a_slow_link_lose_no_work():
    records = Linked(coordinator_rate=30_000, buffered=True).run(4)
    assert [(record.reported, record.late) for record in records[:-1]] == [(10, 0)] * 3


def test_a_given_deadline_holds_and_is_named_when_it_is_too_short():
    roomy, tight = (Linked(phone_rate=rate, flexible=False) for rate in (200_000, 15_000))
    assert (roomy.run(1)[0].reported, tight.run(1)[0].reported) == (10, 0)
    assert not roomy.coordinator.warnings
    [warning] = tight.coordinator.warnings
    assert "30 s is too short" in warning


def test_a_phone_that_never_ends_its_download_holds_a_round_for_ten_deadlines_at_most():
    federation = Federation("a", timing=Timing(30, retry=2, flexible=True)).open_round()
    while not federation.records:
        federation.inject("a", Fetch(0, []))
        federation.wait(10)
    assert federation.now == 1 + 300


def test_a_phone_that_hears_nothing_asks_ever_more_seldom():
    federation, asked_at = Federation("a"), []
    for now in range(70):
        asked_at += [now] * len(federation.phones["a"].tick(now))
    assert asked_at == [5, 15, 35, 55]
