"""The parts on an algorithm's page are the ones that run."""

from dataclasses import replace

import numpy as np
import pytest
from support.federation import SMALLEST, Federation

from fedkeys.algorithms import ALGORITHMS, fedavg
from fedkeys.algorithms.fedprox import with_proximal_term
from fedkeys.algorithms.interface import LocalTask
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.transfers import decode_vector, norm
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.coordinator.plan import Strategy
from fedkeys.device_sim.data.text import PhoneText
from fedkeys.device_sim.phone.update import ReceivedModel, train
from fedkeys.device_sim.workers.jobs import TrainJob
from fedkeys.models.weights import initial_weights


def test_fedprox_pulls_the_second_step_back():
    """With a gradient of 2 and a rate of 1/2, the steps are -1 and then -(2 - mu) / 2."""
    work = LocalWork(learning_rate=0.5, proximal=1.0)
    task = LocalTask(np.float32([3]), [[], []], lambda weights, _: np.full_like(weights, 2), work)
    assert fedavg.client_update(task) == [-2]
    assert fedavg.client_update(with_proximal_term(task)) == [-1.5]
    assert task.model == [3]


def test_a_job_names_its_client_update_and_the_report_is_clipped_around_it(monkeypatch):
    upwards = replace(fedavg.ALGORITHM, client_update=lambda task: np.ones_like(task.model))
    monkeypatch.setitem(ALGORITHMS, "upwards", upwards)
    model = EncodedModel.of(initial_weights(SMALLEST, 0), 0, Encoding.FP32)
    invite = Invite(1, 1, model.ref, LocalWork(), 0, Encoding.FP32, max_norm=2.0, max_weight=100, seconds_left=60)
    job = TrainJob("a", invite, PhoneText([b"hello"], [b"there"]), algorithm="upwards")
    trained = train(job, ReceivedModel(model.ref, model.data))
    change = decode_vector(trained.change, SMALLEST.size, Encoding.FP32)
    assert np.unique(change).size == 1 and change[0] > 0 and norm(change) == pytest.approx(2, rel=1e-4)
    assert trained.report.scored == 6


def test_the_aggregator_decides_the_rounds_change():
    class Median:
        def __init__(self, _length):
            self.changes = []

        def add(self, update):
            self.changes.append(update.change)

        def result(self):
            return np.median(self.changes, axis=0)

    federation = Federation("abc", strategy=Strategy(aggregator=Median)).open_round()
    for name, value in zip("abc", (0.25, 8.0, 0.5), strict=True):
        federation.report(name, value)
    assert (federation.model == 0.5).all()
