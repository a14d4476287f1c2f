"""The gradient, from torch. This is the one to read, and the one that the native kernel is tested against."""

import os
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from fedkeys.algorithms.interface import Loss
from fedkeys.errors import InputError
from fedkeys.models.network import from_zero_state
from fedkeys.models.symbols import PADDING, Tokens, padded
from fedkeys.models.weights import Weights


def make_repeatable() -> None:
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:2")  # torch's advice for LSTMs on a GPU
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False


@cache
def _onednn_takes_bf16() -> bool:
    """Tell whether torch's library for CPUs has an LSTM in bf16 for this one. It has none for AVX2."""
    try:
        with torch.random.fork_rng([]), torch.autocast("cpu", torch.bfloat16):
            torch.nn.LSTM(1, 1)(torch.zeros(1, 1, 1))[0].sum().backward()
    except RuntimeError:
        return False
    return True


class TorchGradient:
    def __init__(self, network: torch.nn.Module, *, bf16: bool, device: str = "cpu", loss: Loss | None = None) -> None:
        self._network = network.to(device)
        self._bf16, self._device, self._loss = bf16, device, loss

    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        # This choice is the whole process's, which may have served another run.
        torch.backends.mkldnn.enabled = not self._bf16 or _onednn_takes_bf16()  # type: ignore[assignment]
        for name, parameter in self._network.named_parameters():
            parameter.detach().copy_(torch.from_numpy(np.require(weights[name], requirements="W")))
        self._network.zero_grad()
        tokens = torch.from_numpy(padded(examples)).to(self._device)
        with torch.autocast(self._device, torch.bfloat16, enabled=self._bf16):
            logits = from_zero_state(self._network, tokens[:-1]).flatten(0, 1)
        logits, targets = logits.float(), tokens[1:].flatten()
        nats = cross_entropy(logits, targets, ignore_index=PADDING, reduction="sum")
        torch.autograd.backward(scale * (_summed(self._loss, logits, targets) if self._loss else nats))
        for name, parameter in self._network.named_parameters():
            if parameter.grad is not None:
                gradient[name] += parameter.grad.to_dense().cpu().numpy()
        return nats.item()


def _summed(loss: Loss, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Work out a script's own loss, which sees no padding."""
    real = targets != PADDING
    mean = loss(logits[real], targets[real])
    if not (isinstance(mean, torch.Tensor) and mean.ndim == 0 and mean.requires_grad):
        raise InputError("loss must return the mean over its targets, as one torch number that has a gradient.")
    return mean * real.sum()
