"""The state machines under random loss, duplication, delay, reordering and disconnection."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.federation import DEADLINE, Federation

from fedkeys import Algorithm
from fedkeys.broker.protocol.messages import Outcome, unseal
from fedkeys.models.weights import Architecture, flatten

TWO_CHUNKS = Architecture(8, 60, 1)
ACTIONS = ["deliver"] * 24 + ["reorder"] * 6 + ["train"] * 5 + ["lose", "duplicate", "tick", "tick", "toggle"]


class Observed(Federation):
    """Every assignment's change is one in a place of its own, so an average shows who is in it, and how often."""

    def __init__(self):
        self.steps, self.accepted, self.weights, self.expected = [], set(), {}, []
        super().__init__("abcd", TWO_CHUNKS, algorithm=Algorithm(server_step=self.step), cohort=3, over_select=1.3)

    def step(self, change, memory, _number):
        self.steps.append(flatten(change))
        return change, memory

    def train(self, name):
        number = self.work[name].invite.assignment
        self.weights[number] = 1 + number % 5
        self.finish(name, self.result(name, np.arange(self.size) == number, self.weights[number]))

    def coordinator_does(self, effects):
        before = len(self.records)
        for effect in effects:
            outcome = getattr(effect, "message", None)
            if isinstance(outcome, Outcome) and outcome.refusal is None and outcome.assignment not in self.accepted:
                self.accepted.add(outcome.assignment)
                self.expected.append(outcome.assignment)
        super().coordinator_does(effects)
        for record in self.records[before:]:
            self.check(record)

    def check(self, record):
        assert record.reported == len(self.expected) <= record.wanted
        assert record.invited == record.reported + record.dropped + record.late + record.rejected
        assert record.rejected == 0
        if self.expected:
            average = np.zeros(self.size)
            average[self.expected] = [self.weights[number] for number in self.expected]
            np.testing.assert_allclose(self.steps.pop(), average / average.sum(), atol=1e-6)
        assert not self.steps
        self.expected = []


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([1, 4, 40]))
def test_rounds_end_and_average_exactly_the_accepted_reports(seed, longest_tick):
    rng, federation = np.random.default_rng(seed), Observed()
    for step, action in enumerate(rng.choice(ACTIONS, 700)):
        flying, name = federation.in_flight, rng.choice(list(federation.phones))
        if action == "train" and name in federation.work:
            federation.train(name)
        elif action == "toggle" and federation.phones[name].activity == "offline":
            federation.phone_does(name, federation.phones[name].connected(f"c{step}", federation.now))
        elif action == "toggle" and rng.random() < 0.3:
            federation.vanish(name)
        elif action == "tick" or not flying:
            federation.tick(rng.uniform(0, longest_tick))
            assert federation.coordinator.round is None or federation.now < federation.coordinator.round.deadline
        elif action == "lose":
            flying.pop(rng.integers(len(flying)))
        elif action == "duplicate":
            flying.append(flying[rng.integers(len(flying))])
        else:
            federation.deliver(rng.integers(len(flying)) if action == "reorder" else 0)

    # Once the network heals, nobody is stuck: full rounds come again.
    for name, phone in federation.phones.items():
        if phone.activity == "offline":
            federation.phone_does(name, phone.connected("healed", federation.now))
    for _ in range(DEADLINE // 2):
        federation.wait(5)
        for name in list(federation.work):
            federation.train(name)
    assert (federation.records[-1].invited, federation.records[-1].reported) == (4, 3)
    assert [record.round for record in federation.records] == list(range(1, len(federation.records) + 1))


@pytest.mark.parametrize("kind", ["checkin", "invite", "fetch", "chunk", "report", "grant", "outcome"])
def test_losing_the_first_copy_of_every_message_of_a_kind_loses_no_report(kind):
    federation, lost = Federation("a", TWO_CHUNKS), set()

    def is_first_copy(recipient, _topic, payload):
        message = unseal(payload)[1]
        identity = (recipient, getattr(message, "index", None))
        first = type(message).__name__.lower() == kind and identity not in lost
        lost.update([identity] * first)
        return first

    while not (federation.records and federation.phones["a"].outcome):
        assert federation.now < DEADLINE
        if "a" in federation.work:
            federation.finish("a", federation.result("a", 0.5))
        if not federation.in_flight:
            federation.tick(1) if not federation.records else federation.phone_does(
                "a", federation.phones["a"].tick(99)
            )
        elif is_first_copy(*federation.in_flight[0]):
            federation.in_flight.pop(0)
        else:
            federation.deliver()
    assert lost
    assert federation.model == pytest.approx(0.5)
    assert federation.phones["a"].outcome.refusal is None
