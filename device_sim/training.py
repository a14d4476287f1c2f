"""Local training: plain SGD on one phone's text. Only worker processes import this, and torch with it."""

import torch
from torch.nn.functional import cross_entropy

from fedkeys.broker.work import LocalWork
from fedkeys.device_sim.batches import Batches
from fedkeys.models.network import Network
from fedkeys.models.symbols import PADDING, Tokens, padded
from fedkeys.models.weights import Architecture, Weights

# A larger batch is worked through in pieces, so that B = all needs no more memory than B = 64.
_EXAMPLES_AT_ONCE = 64


class Trainer:
    def __init__(self, architecture: Architecture, *, bf16: bool) -> None:
        self._network = Network(architecture)
        self._parameters = dict(self._network.named_parameters())
        self._bf16 = bf16

    def train(self, start: Weights, batches: Batches, work: LocalWork) -> tuple[Weights, float]:
        """The change of the weights, and the mean loss in nats. `start` is left as it was."""
        for name, parameter in self._parameters.items():
            parameter.detach().numpy()[...] = start[name]
        nats = 0.0
        for examples in batches.steps:
            nats += self._find_gradient(examples)
            self._descend(work)
        change = {name: each.detach().numpy() - start[name] for name, each in self._parameters.items()}
        return change, nats / max(batches.chars, 1)

    def _find_gradient(self, examples: list[Tokens]) -> float:
        self._network.zero_grad()
        targets, nats = sum(len(example) - 1 for example in examples), 0.0
        for first in range(0, len(examples), _EXAMPLES_AT_ONCE):
            tokens = torch.from_numpy(padded(examples[first : first + _EXAMPLES_AT_ONCE]))
            with torch.autocast("cpu", torch.bfloat16, enabled=self._bf16):
                logits = self._network(tokens[:-1]).flatten(0, 1)
            loss = cross_entropy(logits.float(), tokens[1:].flatten(), ignore_index=PADDING, reduction="sum")
            torch.autograd.backward(loss / targets)
            nats += loss.item()
        return nats

    @torch.no_grad()
    def _descend(self, work: LocalWork) -> None:
        gradients = [(each, each.grad) for each in self._parameters.values() if each.grad is not None]
        rate = work.learning_rate
        if work.clip:
            norm = float(torch.nn.utils.get_total_norm([gradient for _, gradient in gradients]))
            rate *= work.clip / max(norm, work.clip)
        for parameter, gradient in gradients:
            parameter.add_(gradient, alpha=-min(rate, torch.finfo().max))
