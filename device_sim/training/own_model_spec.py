"""A researcher's own network: any torch module that has the interface of `models/network.py`."""

import copy
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from fedkeys.algorithms.checks import checked_shapes
from fedkeys.algorithms.interface import Loss
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.gradient import Gradient
from fedkeys.device_sim.training.plain import TorchGradient, make_repeatable
from fedkeys.errors import InputError, named
from fedkeys.models.inference import OnnxModel
from fedkeys.models.own_export import TracedNetwork
from fedkeys.models.symbols import SYMBOLS, Tokens
from fedkeys.models.weights import Weights, flatten, shapes_of

_TIME, _BATCH = 6, 3
# torch has one generator for all threads.
_GENERATOR = threading.Lock()


class OwnModelSpec:
    def __init__(self, build: Callable[[], nn.Module]) -> None:
        if isinstance(build, nn.Module):
            raise InputError(f"network takes the class, or a function that makes it, so {named('seed')} starts it.")
        self._build, self._of_thread = build, threading.local()
        with _seeded(0):
            self._network = self._made()
            self._state_size = _state_size(self._network)
            self._tokens = torch.randint(SYMBOLS, (_TIME, _BATCH))
        self._draws_at_random = self._try_training()
        self.shapes = checked_shapes("network", shapes_of(_weights_of(self._network)), beside={})
        self.frozen = {name for name, each in self._network.named_parameters() if not each.requires_grad}
        try:
            self._traced = TracedNetwork(self._network, self._state_size)
            exported = OnnxModel(self.export(_weights_of(self._network)))
            logits, _ = exported.run(self._tokens.numpy(), exported.zero_state(_BATCH))
        except Exception as error:  # neither library's errors share a narrower base class
            raise InputError(f"The network can't be exported to ONNX: {str(error).splitlines()[0]}") from error
        if not np.allclose(logits, self._logits(self._network.eval()).detach().numpy(), rtol=1e-3, atol=1e-4):
            raise InputError(
                "The network gives other logits a symbol at a time than for a whole text. It must not look ahead, and "
                "its next state must hold all that it remembers."
            )

    def first_weights(self, seed: int) -> Weights:
        with _seeded(seed):
            return _weights_of(self._made())

    def gradient(self, engine: Engine, loss: Loss | None = None) -> Gradient:
        make_repeatable()
        if not hasattr(self._of_thread, "network"):
            self._of_thread.network = self._another()
        add = TorchGradient(self._of_thread.network, bf16=engine.bf16, device=engine.device, loss=loss)

        def add_seeded(weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
            with _seeded(zlib.crc32(flatten(weights).tobytes() + np.concatenate(examples).tobytes())):
                return add(weights, examples, scale, gradient)

        return add_seeded if self._draws_at_random else add

    def export(self, weights: Weights, *, int8: bool = True) -> bytes:
        """Build a `keyboard.onnx`, always in fp32: which of its weights could bear rounding isn't known."""
        return self._traced.export(weights)

    def _made(self) -> nn.Module:
        network = self._build()
        size = _state_size(network)
        if any(map(is_lazy, network.parameters())):  # it learns its shapes from its first input
            network(torch.zeros(_TIME, _BATCH, dtype=torch.int64), torch.zeros(_BATCH, size))
        for name, parameter in network.named_parameters():
            if is_lazy(parameter):
                raise InputError(f"The network's {name} is lazy and forward never uses it, so it has no shape.")
        return network

    def _another(self) -> nn.Module:
        """Make a network to train. It is built anew, since a copy loses the hooks that `__init__` registers."""
        with _seeded(0):
            network = self._made()
        if set(map(id, network.parameters())).isdisjoint(map(id, self._network.parameters())):
            return network.train()
        if any(each._backward_hooks for each in network.parameters()):
            raise InputError("network must make new parameters each time that it is called, since they have hooks.")
        return copy.deepcopy(network).train()

    def _try_training(self) -> bool:
        """Take a gradient, and tell whether that draws random numbers, as dropout does."""
        network = self._another()
        with _seeded(0), torch.enable_grad():
            before = torch.get_rng_state()
            if (logits := self._logits(network)).requires_grad:
                torch.autograd.backward(logits.sum())
            draws = not torch.equal(before, torch.get_rng_state())
        for (name, now), was in zip(network.named_buffers(), self._network.buffers(), strict=True):
            if not torch.equal(now, was):
                raise InputError(
                    f"The network's {name} changes without a gradient, and only parameters are averaged. "
                    "Use LayerNorm instead of BatchNorm."
                )
        return draws

    def _logits(self, network: nn.Module) -> torch.Tensor:
        given = network(self._tokens, torch.zeros(_BATCH, self._state_size))
        shapes = [list(getattr(each, "shape", ())) for each in (given if isinstance(given, tuple) else [given])]
        if shapes != (expected := [[_TIME, _BATCH, SYMBOLS], [_BATCH, self._state_size]]):
            raise InputError(
                f"For tokens of shape {[_TIME, _BATCH]}, the network must return logits and a next state of shapes "
                f"{expected}, not {shapes}."
            )
        logits: torch.Tensor = given[0]
        return logits


def _state_size(network: nn.Module) -> int:
    size = getattr(network, "state_size", None)
    if not (isinstance(network, nn.Module) and isinstance(size, int) and size > 0):
        raise InputError("network must make a torch module with a state_size: how many numbers it carries, 1 or more.")
    if {(each.dtype, each.device.type) for each in network.parameters()} != {(torch.float32, "cpu")}:
        raise InputError("The network must have parameters, all of them float32 and on the CPU.")
    if not any(each.requires_grad for each in network.parameters()):
        raise InputError("All the network's parameters are frozen, so there is nothing to train.")
    for name, module in network.named_modules():
        if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.max_norm:
            raise InputError(f"The max_norm of {name} changes weights without a gradient. Scale in forward instead.")
    return size


def _weights_of(network: nn.Module) -> Weights:
    return {name: parameter.detach().numpy().copy() for name, parameter in network.named_parameters()}


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with _GENERATOR, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
