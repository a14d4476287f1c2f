"""Phones that share the passes of their first step, against phones that train alone with the plain loop.

Only a GPU shares passes. The same code runs here on the CPU, and on a GPU too where there is one.
"""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.processes import TINY
from torch.utils._python_dispatch import TorchDispatchMode

import fedkeys
from fedkeys.algorithms.interface import Algorithm, LocalResult
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.phone.jobs import Declined, Trained, TrainJob
from fedkeys.device_sim.training.cohort import DeviceModel
from fedkeys.device_sim.training.cohort_gradient import CohortGradient
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.own_model_spec import OwnModelSpec
from fedkeys.device_sim.training.plain import TorchGradient
from fedkeys.device_sim.workers.jobs import CohortJob, phones_in_a_job
from fedkeys.device_sim.workers.pools import QueuedPool
from fedkeys.device_sim.workers.worker import answer, received
from fedkeys.models.network import Network
from fedkeys.models.symbols import PADDING, padded
from fedkeys.models.weights import Architecture, flatten, initial_weights, load_weights
from fedkeys.simulation import prefetch

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))
on_each_device = pytest.mark.parametrize("device", ["cpu", GPU])
SHARING = TINY | {"kernel": "torch", "train_precision": "fp32", "broker": "memory", "max_examples": 6}
SHARING |= {"devices": 60, "cohort": 8, "rounds": 5, "availability": "always"}
ONE_STEP = LocalWork(window=8, batch_size=4, max_examples=4)
OFFER = Offer.of(initial_weights(Architecture(4, 8, 2), 0), 0, Encoding.FP32, {}, None)


def random_weights(architecture):
    values = np.random.default_rng(0).standard_normal(architecture.size) / architecture.hidden**0.5
    return architecture.unflatten(np.float32(values))


def assert_agrees_with_the_plain_loop(architecture, lengths, device, *, bf16=False, values_at_once=2**30):
    rng, weights, tolerance = np.random.default_rng(0), random_weights(architecture), 3e-2 if bf16 else 1e-4
    batches = [[rng.integers(257, size=length + 1) for length in phone] for phone in lengths]
    tokens = torch.tensor(padded([example for batch in batches for example in batch]).T, device=device)
    on_device = {name: torch.tensor(each, device=device) for name, each in weights.items()}
    sums = CohortGradient(architecture, on_device, bf16=bf16)(tokens, list(map(len, batches)), values_at_once)
    alone = TorchGradient(Network(architecture), bf16=False)
    for batch, row in zip(batches, sums.cpu().numpy(), strict=True):
        plain = architecture.unflatten(np.zeros(architecture.size, np.float32))
        assert row[-1] == pytest.approx(alone(weights, batch, 1.0, plain) if batch else 0, rel=tolerance)
        for name, shared in architecture.unflatten(row[:-1]).items():
            np.testing.assert_allclose(shared, plain[name], atol=tolerance * np.abs(plain[name]).max(), err_msg=name)


@on_each_device
@settings(max_examples=15)
@given(
    st.builds(Architecture, st.integers(2, 20), st.integers(2, 40), st.integers(1, 3)),
    st.lists(st.lists(st.integers(1, 12), max_size=4), min_size=1, max_size=6).filter(any),
    st.sampled_from([1, 40_000, 2**30]),
)
def test_each_phone_gets_its_own_gradient_however_the_passes_are_cut(device, architecture, lengths, values_at_once):
    assert_agrees_with_the_plain_loop(architecture, lengths, device, values_at_once=values_at_once)


@on_each_device
def test_it_holds_in_bf16(device):
    assert_agrees_with_the_plain_loop(Architecture(8, 32, 2), [[9] * 5, [9, 3] * 4, [7] * 8], device, bf16=True)


def test_padding_counts_for_nothing_even_where_the_model_rules_it_out():
    weights = random_weights(Architecture(2, 3))
    weights["output.bias"][PADDING] = -500
    [known] = DeviceModel(weights, Engine("torch")).first_steps([[np.arange(9), np.arange(2)]])
    assert np.isfinite([*known.summed, known.nats]).all()


def jobs_for(work, device="cpu"):
    invite = Invite(0, 0, OFFER.ref, work, 0, Encoding.FP32, 100.0, 10_000, 0)
    texts = [[b"the quick brown fox jumps over the lazy dog"] * 2, [], [b"hi"], [b"to be, or not to be"]]
    engine = Engine("torch", device=device)
    return [TrainJob(f"p{n}", invite, PhoneText(text, [b"so long"]), engine) for n, text in enumerate(texts)]


def together(jobs, algorithm=None):
    return answer(CohortJob(jobs), received(jobs[0], OFFER.data), algorithm).answers


def looks_ahead(task):
    """Asks for the first gradient twice and overwrites it, and then for ones at other weights and of other text."""
    if not task.batches:
        return LocalResult({})
    batch = task.batches[0]
    task.gradient(task.model, batch)["output.bias"][:] = 9
    ahead = task.step(task.model, task.gradient(task.model, batch))
    ahead = task.step(ahead, task.gradient(ahead, batch))
    batch[0][0] = 7
    return LocalResult(task.change_to(task.step(ahead, task.gradient(task.model, batch))))


@on_each_device
@pytest.mark.parametrize(
    ("work", "algorithm"),
    [
        (ONE_STEP, None),
        (LocalWork(window=8, batch_size=2, epochs=2), None),
        (ONE_STEP, Algorithm(client_update=looks_ahead)),
    ],
)
def test_any_client_update_sends_what_it_would_alone(device, work, algorithm):
    for job, shared in zip(jobs_for(work), together(jobs_for(work, device), algorithm), strict=True):
        alone = answer(job, received(job, OFFER.data), algorithm)
        np.testing.assert_allclose(*(np.frombuffer(each.change, np.float32) for each in (shared, alone)), atol=1e-5)
        assert shared.report.loss == pytest.approx(alone.report.loss, rel=1e-5)
        assert (shared.report.weight, shared.report.scored) == (alone.report.weight, alone.report.scored)


def test_a_phone_that_diverges_declines_alone():
    def client_update(task):
        return LocalResult({"output.bias": task.model["output.bias"] + (np.nan if task.phone == "p2" else 0)})

    answers = together(jobs_for(ONE_STEP), Algorithm(client_update=client_update))
    assert answers.pop(2) == Declined(Refusal.DIVERGED)
    assert [type(each) for each in answers] == [Trained] * 3


def test_a_scripts_network_keeps_the_plain_loop_even_with_the_lstms_shapes():
    class Sharper(Network):
        def forward(self, tokens, state):
            logits, state = super().forward(tokens, state)
            return 2 * logits, state

    jobs = jobs_for(ONE_STEP)
    model = received(jobs[0], OFFER.data, OwnModelSpec(lambda: Sharper(Architecture(4, 8, 2))))
    assert answer(CohortJob(jobs), model).answers == [answer(job, model) for job in jobs] != together(jobs)


class Transfers(TorchDispatchMode):
    """Counts what crosses to and from torch's `meta` device. That holds no values, so any other look at one raises."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, _types, arguments, options=None):
        tensors = [each for each in torch.utils._pytree.tree_leaves((arguments, options)) if torch.is_tensor(each)]
        devices = {each.device.type for each in tensors}
        assert len(devices) < 2, f"{operation} mixes devices"
        assert not any(word in str(operation) for word in ("index_add", "scatter_add", "index_put")), "it is atomic"
        target = next(
            (each for each in (*arguments, *(options or {}).values()) if isinstance(each, torch.device)), None
        )
        if tensors and target and devices != {target.type}:
            self.counts["up" if target.type == "meta" else "down"] += 1
            return torch.zeros_like(tensors[0], device=target)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_on_another_device_the_weights_go_up_once_and_a_cohorts_text_in_one_piece(precision):
    jobs = [replace(job, engine=Engine("torch", precision, "meta")) for job in jobs_for(ONE_STEP)]
    model = received(jobs[0], OFFER.data)
    model.spec.gradient(jobs[0].engine), model.on_device(jobs[0].engine)
    for job in (CohortJob(jobs), jobs[0]):
        with Transfers() as transfers:
            answer(job, model)
        assert transfers.counts == {"up": 1, "down": 1}


@pytest.mark.parametrize(
    ("engine", "work", "network", "phones"),
    [
        (Engine("torch"), ONE_STEP, None, 1),
        (Engine("torch", device="cuda"), LocalWork(), None, 32),
        (Engine("torch", device="cuda"), ONE_STEP, "mine:Network", 1),
    ],
)
def test_phones_share_only_on_a_gpu(engine, work, network, phones):
    invite = replace(jobs_for(work)[0].invite, model=replace(OFFER.ref, network=network))
    assert phones_in_a_job(engine, invite) == phones


@pytest.fixture
def cohorts(monkeypatch):
    """Group a run's phones as on a GPU, and give the size of each shared job."""
    sizes, submit = [], QueuedPool.submit

    def counting(pool, job, model_data):
        sizes.extend([len(job.jobs)] if isinstance(job, CohortJob) else [])
        return submit(pool, job, model_data)

    monkeypatch.setattr(QueuedPool, "submit", counting)
    gpu = Engine("torch", device="cuda")
    monkeypatch.setattr(prefetch, "phones_in_a_job", lambda _, invite: phones_in_a_job(gpu, invite))
    return sizes


@on_each_device
def test_a_run_learns_what_the_plain_loop_does(device, cohorts, monkeypatch):
    usual = SHARING | {"algorithm": "fedavg"}
    shared = fedkeys.simulate(fedkeys.Config(**usual, train_on=device))
    assert sum(cohorts) >= 5 * 7
    monkeypatch.setattr(prefetch, "phones_in_a_job", lambda *_: 1)
    alone = fedkeys.simulate(fedkeys.Config(**usual))
    weights = (flatten(load_weights(each.folder / "model.safetensors")) for each in (shared, alone))
    np.testing.assert_allclose(*weights, atol=1e-5)


@on_each_device
@pytest.mark.parametrize("settings", [{"secure": True, "batch_size": 3}, {"close": "buffered"}])
def test_neither_workers_nor_a_resume_change_a_bit(device, settings, cohorts):
    usual = SHARING | settings | {"train_on": device}
    whole = fedkeys.simulate(fedkeys.Config(**usual | {"workers": 2}))
    assert cohorts
    fedkeys.simulate(fedkeys.Config(**usual, out="halves"), stop_when=lambda record: record.round == 1)
    resumed = fedkeys.simulate(fedkeys.Config(out="halves", resume=True))
    assert (resumed["rounds"], resumed["weights_sha256"]) == (5, whole["weights_sha256"])
