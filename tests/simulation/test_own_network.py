"""A researcher's own torch module, in place of the LSTM."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from support.processes import PHONES
from support.processes import fedkeys as command
from torch import nn

import fedkeys
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.config.file import read_config
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.device_sim.training.own_model_spec import OwnModelSpec
from fedkeys.models.inference import OnnxModel
from fedkeys.models.network import Network
from fedkeys.models.weights import Architecture, flatten, load_weights

SMALL = fedkeys.Config(**PHONES, rounds=3, max_examples=8, broker="memory", train_precision="fp32")


class Leaky(nn.Module):
    """A loop over time, a scalar, a buffer, tied and unused weights, and dropout: all that could trip an export."""

    def __init__(self, size=6):
        super().__init__()
        self.state_size = size
        self.table, self.mix, self.drop = nn.Embedding(258, size), nn.Linear(size, size), nn.Dropout(0.2)
        self.leak, self.unused = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.zeros(3))
        self.out = nn.Linear(size, 258)
        self.out.weight = self.table.weight
        self.register_buffer("spread", torch.linspace(1, 2, size))

    def forward(self, tokens, state):
        states = []
        for inputs in self.table(tokens):
            state = self.leak * state + torch.tanh(self.mix(inputs + state))
            states.append(state * self.spread)
        return self.out(self.drop(torch.stack(states))), state


def test_the_lstm_given_as_a_network_of_ones_own_trains_as_the_built_in_one_does():
    start = fedkeys.simulate(replace(SMALL, embedding=4, hidden=8, layers=2, rounds=1)).folder
    textbook = replace(SMALL, init=start, algorithm="fedavg")
    built_in = fedkeys.simulate(textbook)
    own = fedkeys.simulate(textbook, network=partial(Network, Architecture(4, 8, 2)))
    ends = [flatten(load_weights(folder / "model.safetensors")) for folder in (start, built_in.folder, own.folder)]
    np.testing.assert_allclose(ends[2], ends[1], atol=1e-5)
    assert np.abs(ends[1] - ends[0]).max() > 0.01
    assert own.accuracy == pytest.approx(built_in.accuracy_fp32, abs=1e-3)


def test_its_keyboard_agrees_with_torch_for_any_weights_length_and_batch():
    spec, network = OwnModelSpec(Leaky), Leaky().eval()
    model = OnnxModel(spec.export({name: each.detach().numpy() for name, each in network.named_parameters()}))
    for length, batch in [(1, 1), (30, 5)]:
        tokens, state = torch.randint(258, (length, batch)), torch.rand(batch, 6)
        for given, expected in zip(model.run(tokens.numpy(), state.numpy()), network(tokens, state), strict=True):
            np.testing.assert_allclose(given, expected.detach(), atol=1e-3)


def test_tensors_that_start_alike_stay_apart_in_its_keyboard():
    def build():
        return altered(mix=lambda: nn.Sequential(nn.LayerNorm(6), nn.Linear(6, 6), nn.LayerNorm(6)))

    network, tokens, state = build().eval().requires_grad_(False), torch.randint(258, (5, 2)), torch.zeros(2, 6)
    weights = {name: each.normal_(std=0.5).numpy() for name, each in network.named_parameters()}
    logits, _ = OnnxModel(OwnModelSpec(build).export(weights)).run(tokens.numpy(), state.numpy())
    np.testing.assert_allclose(logits, network(tokens, state)[0], atol=1e-3)


def test_it_repeats_with_dropout_across_workers_and_a_resume_and_leaves_torch_as_it_was():
    threads, generator = torch.get_num_threads(), torch.get_rng_state()
    whole = fedkeys.simulate(replace(SMALL, workers=3), network=Leaky)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == (threads, generator.tolist())
    fedkeys.simulate(replace(SMALL, out="run"), network=Leaky, stop_when=lambda record: record.round == 1)
    again = fedkeys.Config(out="run", resume=True)
    with pytest.raises(fedkeys.InputError, match="tensors differ"):
        fedkeys.simulate(again, network=partial(Leaky, 7))
    with pytest.raises(fedkeys.InputError, match="differs in network"):
        fedkeys.simulate(again)
    assert fedkeys.simulate(again, network=Leaky).weights_sha256 == whole.weights_sha256

    assert read_config(whole.folder / "config.toml").hidden is None
    Path("text.txt").write_text("good morning\nthank you\n" * 9)
    assert command("eval", "run", corpus="text.txt", workers=1).returncode == 0
    with pytest.raises(fedkeys.InputError, match="aren't those of the built-in LSTM"):
        fedkeys.simulate(replace(SMALL, init="run"))


def test_frozen_weights_stay_as_they_were():
    def network():
        leaky = Leaky()
        leaky.mix.requires_grad_(False)
        return leaky

    spec, folder = OwnModelSpec(network), fedkeys.simulate(SMALL, network=network).folder
    first, last = spec.first_weights(0), load_weights(folder / "model.safetensors", spec.shapes)
    assert [name for name in first if np.array_equal(first[name], last[name])] == ["unused", "mix.weight", "mix.bias"]


def test_hooks_that_a_network_registers_when_it_is_made_take_effect():
    class Hooked(Leaky):
        def __init__(self):
            super().__init__()
            self.mix.weight.register_hook(lambda gradient: gradient * 0)
            self.mix.register_forward_hook(lambda _module, _inputs, output: output + self.unused.sum())

    spec, folder = OwnModelSpec(Hooked), fedkeys.simulate(SMALL, network=Hooked).folder
    first, last = spec.first_weights(0), load_weights(folder / "model.safetensors", spec.shapes)
    assert [name for name in first if np.array_equal(first[name], last[name])] == ["mix.weight"]
    only_one = Hooked()
    with pytest.raises(fedkeys.InputError, match="new parameters each time"):
        OwnModelSpec(lambda: only_one)


def test_a_phone_declines_a_network_that_it_does_not_know():
    spec = OwnModelSpec(Leaky)
    offer = Offer.of(spec.first_weights(0), 0, Encoding.FP32, {}, None)
    assert decode_model(offer.ref, offer.data, spec.shapes)["leak"] == 0.5
    with pytest.raises(ProtocolError, match="wrong_shape"):
        decode_model(offer.ref, offer.data)


def altered(**layers):
    network = Leaky()
    for name, make in layers.items():
        setattr(network, name, make())
    return network


def test_a_sparse_embedding_trains_as_a_dense_one_does():
    dense, sparse = (
        fedkeys.simulate(SMALL, network=partial(altered, table=partial(nn.Embedding, 258, 6, sparse=sparse)))
        for sparse in (False, True)
    )
    assert sparse.bits_per_char == pytest.approx(dense.bits_per_char, abs=1e-3)


def test_a_lazy_module_learns_its_shape_and_starts_from_the_seed():
    network = partial(altered, mix=partial(nn.LazyLinear, 6))
    spec, runs = OwnModelSpec(network), [fedkeys.simulate(SMALL, network=network) for _ in range(2)]
    last = load_weights(runs[0].folder / "model.safetensors", spec.shapes)
    assert runs[0].weights_sha256 == runs[1].weights_sha256
    assert last["mix.weight"].shape == (6, 6) and (last["mix.weight"] != spec.first_weights(0)["mix.weight"]).all()


class LooksAhead(Leaky):
    def forward(self, tokens, state):
        return super().forward(tokens.flip(0), state)


class NoState(Leaky):
    def forward(self, tokens, state):
        return super().forward(tokens, state)[0]


class Normalised(Leaky):
    def __init__(self):
        super().__init__()
        self.mix = nn.BatchNorm1d(6)


class Unexportable(Leaky):
    def forward(self, tokens, state):
        return super().forward(tokens, torch.special.bessel_j0(state))


@pytest.mark.parametrize(
    ("network", "settings", "cause"),
    [
        (LooksAhead, {}, "must not look ahead"),
        (NoState, {}, r"logits and a next state of shapes \[\[6, 3, 258\], \[3, 6\]\]"),
        (Normalised, {}, "mix.running_mean changes without a gradient"),
        (Unexportable, {}, "can't be exported to ONNX.*bessel"),
        (partial(nn.GRU, 2, 2), {}, "state_size"),
        (lambda: Leaky().double(), {}, "float32"),
        (lambda: Leaky().requires_grad_(False), {}, "nothing to train"),
        (partial(altered, table=partial(nn.Embedding, 258, 6, max_norm=1)), {}, "max_norm of table changes weights"),
        (partial(altered, spare=partial(nn.LazyLinear, 6)), {}, "spare.weight is lazy and forward never uses it"),
        (Leaky(), {}, "takes the class"),
        (Leaky, {"hidden": 8}, "hidden would have no effect"),
        (Leaky, {"kernel": "native"}, "native kernel"),
    ],
)
def test_a_network_that_cannot_work_is_told_why(network, settings, cause):
    with pytest.raises(fedkeys.InputError, match=cause):
        fedkeys.simulate(replace(SMALL, **settings), network=network)
