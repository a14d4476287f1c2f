"""Both state machines joined in memory, with the network and the training in the test's hands."""

import numpy as np

from fedkeys.aggregators.clipped import Defended
from fedkeys.aggregators.masked import Masked
from fedkeys.aggregators.sum import Mean, Sum
from fedkeys.algorithms.fedavg import at_random
from fedkeys.broker.client.link import Send, Subscribe, Unsubscribe
from fedkeys.broker.masking.encoding import Tallies, encode_report
from fedkeys.broker.protocol.messages import Report, Stamp, seal
from fedkeys.broker.protocol.transfers import announce, encode_vector
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.plan import Cohort, Plan, Timing
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.tasks.training import Training
from fedkeys.coordinator.trust import Wary
from fedkeys.device_sim.phone.jobs import Trained
from fedkeys.device_sim.phone.machine import Patience, Phone, StartWork
from fedkeys.models.weights import Architecture, flatten

SMALLEST = Architecture(1, 1, 1)
DEADLINE = 100
LOSSY = Timing(DEADLINE, retry=5)


def trained(invite, change, weight):
    data = encode_vector(np.asarray(change, np.float32), invite.encoding)
    transfer = announce(data, invite.encoding)
    return Trained(Report(invite.assignment, invite.model.version, transfer, weight, weight, 1, 1.0, 10, 5, 20.0), data)


def finish_masked(federation, name, entry):
    """Have a phone add 1 to its own entry, so that the model shows exactly who is in the sum."""
    invite, change = federation.work[name].invite, np.float32(np.arange(federation.size) == entry)
    data = encode_report(change, Tallies(invite.scale.max_weight, 100), invite.scale, np.random.default_rng(0))
    report = Report(invite.assignment, invite.model.version, announce(data, invite.encoding), weight=7, chars=100)
    federation.finish(name, Trained(report, data))


def plan_of(
    cohort,
    *,
    fraction=None,
    fleet_size=None,
    over_select=1,
    secure=False,
    defended=False,
    buffered=False,
    selection=at_random,
    timing=LOSSY,
    trust=None,
    rounds=100,
    **training,
):
    inner = Masked(Sum()) if secure else Defended(Sum()) if defended else Sum()
    return Plan(
        task=Training(first_arrays=None, **training),
        aggregator=Mean(inner),
        selection=selection,
        trust=trust or Wary(),
        cohort=Cohort(cohort, fraction, fleet_size, over_select),
        timing=timing,
        rounds=rounds,
        seed=0,
        buffered=buffered,
    )


class Federation:
    def __init__(self, names="abc", architecture=SMALLEST, **plan):
        self.size, self.now = architecture.size, 0.0
        plan = plan_of(**{"cohort": len(names)} | plan)
        weights = architecture.unflatten(np.zeros(self.size, np.float32))
        self.coordinator = Coordinator("test", plan, CoordinatorState(instance="abc", weights=weights))
        self.topics = self.coordinator.topics
        self.phones = {name: Phone(name, Stamp("test"), patience=Patience(5, 50)) for name in names}
        self.in_flight, self.records, self.work, self.listening = [], [], {}, set()
        for name, phone in self.phones.items():
            self.phone_does(name, phone.connected("first", self.now))

    @property
    def model(self):
        return flatten(self.coordinator.state.weights)

    def phone_does(self, name, effects):
        for effect in effects:
            if isinstance(effect, Send):
                self.in_flight.append((None, effect.topic, seal(self.phones[name].stamp, effect.message)))
            elif isinstance(effect, Subscribe):
                self.listening.add(name)
            elif isinstance(effect, Unsubscribe):
                self.listening.discard(name)
            elif isinstance(effect, StartWork):
                self.work[name] = effect
            else:
                self.work.pop(name, None)

    def coordinator_does(self, effects):
        for effect in effects:
            if not isinstance(effect, Send):
                self.records.append(effect.record)
                continue
            names = sorted(self.listening) if effect.topic == self.topics.model else [effect.topic.split("/")[-1]]
            payload = seal(self.coordinator.stamp, effect.message)
            self.in_flight += [(name, effect.topic, payload) for name in names if name in self.phones]

    def deliver(self, index=0):
        recipient, topic, payload = self.in_flight.pop(index)
        if recipient is None:
            self.coordinator_does(self.coordinator.receive(topic, payload, self.now))
        else:
            self.phone_does(recipient, self.phones[recipient].receive(payload, self.now))

    def settle(self):
        while self.in_flight:
            self.deliver()

    def tick(self, seconds):
        self.now += seconds
        self.coordinator_does(self.coordinator.tick(self.now))
        for name, phone in self.phones.items():
            self.phone_does(name, phone.tick(self.now))

    def wait(self, seconds):
        self.settle()
        self.tick(seconds)
        self.settle()

    def open_round(self):
        self.wait(1)
        return self

    def finish(self, name, result):
        del self.work[name]
        self.phone_does(name, self.phones[name].worked(result, self.now))

    def result(self, name, value, weight=1):
        return trained(self.work[name].invite, np.broadcast_to(value, self.size), weight)

    def report(self, name, value, weight=1):
        self.finish(name, self.result(name, value, weight))
        self.settle()

    def inject(self, name, message, stamp=None):
        payload = message if isinstance(message, bytes) else seal(stamp or self.coordinator.stamp, message)
        self.in_flight.append((None, self.topics.up(name), payload))
        self.settle()

    def vanish(self, name):
        phone = self.phones[name]
        self.phone_does(name, phone.go_offline(self.now))
        self.in_flight.append((None, *phone.will(phone.connection)[:2]))
