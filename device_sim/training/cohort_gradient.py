"""The gradients of many phones at the same weights, from one forward and one backward pass in torch.

Every example is a row, and a phone's rows lie together. Only the last products, which sum over a phone's rows, tell
the phones apart. Nothing here waits for the device, and nothing adds atomically, which wouldn't repeat on a GPU.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fedkeys.models.symbols import PADDING, SYMBOLS
from fedkeys.models.weights import Architecture

# Each gives its first argument times the function's slope, from the function's value.
_times_sigmoid_slope, _times_tanh_slope = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward


class _Layer(NamedTuple):
    """What the forward pass leaves for the backward one. Each is [rows, time, units]."""

    inputs: Tensor
    gates: Tensor
    cells: Tensor
    outputs: Tensor


class _Run(NamedTuple):
    """Neighbouring phones with equally many rows, whose last products are one batch."""

    phones: slice
    rows: slice

    def by_phone(self, values: Tensor) -> Tensor:
        return values[self.rows].reshape(self.phones.stop - self.phones.start, -1, values.shape[-1])


class CohortGradient:
    """Differentiates the built-in LSTM, on the device of its weights. With `bf16`, only the products use it."""

    def __init__(self, architecture: Architecture, weights: dict[str, Tensor], *, bf16: bool) -> None:
        self._architecture, self._weights = architecture, weights
        self._precision = torch.bfloat16 if bf16 else torch.float32
        self._matrices = {name: each.to(self._precision) for name, each in weights.items() if each.ndim == 2}

    def __call__(self, tokens: Tensor, rows: Sequence[int], values_at_once: int) -> Tensor:
        """Give a row for each phone: the flat gradient of its summed loss, and then that loss in nats.

        `tokens` is [rows, time], and `rows` says how many each phone has. They are worked through in as few passes
        as hold about `values_at_once` numbers each.
        """
        shapes = self._architecture.shapes | {"nats": (1,)}
        sums = {name: torch.zeros(len(rows), *shape, device=tokens.device) for name, shape in shapes.items()}
        per_symbol = (6 * self._architecture.layers + 10) * self._architecture.hidden + 3 * SYMBOLS
        passes = min(len(tokens), -(-tokens.numel() * per_symbol // values_at_once))
        bounds = np.cumsum([0, *rows])
        for start, stop in pairwise(np.linspace(0, len(tokens), passes + 1, dtype=int).tolist()):
            self._add_pass(tokens[start:stop], list(_runs(np.diff(bounds.clip(start, stop)).tolist())), sums)
        return torch.cat([each.flatten(1) for each in sums.values()], dim=1)

    def _add_pass(self, tokens: Tensor, runs: list[_Run], sums: dict[str, Tensor]) -> None:
        def add_sums(name: str, values: Tensor) -> None:
            for run in runs:
                sums[name][run.phones] += run.by_phone(values).sum(dim=1)

        def add_products(name: str, left: Tensor, right: Tensor) -> None:
            left, right = left.to(self._precision), right.to(self._precision)
            for run in runs:
                sums[name][run.phones] += run.by_phone(left).mT @ run.by_phone(right)

        weights, symbols, targets = self._weights, tokens[:, :-1], tokens[:, 1:, None]
        flow, layers = torch.embedding(weights["embedding.weight"], symbols), []
        for n in range(self._architecture.layers):
            layers.append(self._forward(n, flow))
            flow = layers[-1].outputs

        logits = self._product(flow, self._matrices["output.weight"].T).add_(weights["output.bias"])
        logits, real = logits.log_softmax(dim=2), targets != PADDING
        of_target = logits.gather(2, targets)
        add_sums("nats", -of_target * real)
        d_logits = logits.exp_().scatter_(2, targets, of_target.expm1()).mul_(real)
        add_sums("output.bias", d_logits)
        add_products("output.weight", d_logits, flow)
        d_flow = self._product(d_logits, self._matrices["output.weight"])

        for n in reversed(range(len(layers))):
            layer = layers.pop()
            d_gates = self._backward(n, layer, d_flow)
            add_sums(f"lstm.bias_ih_l{n}", d_gates)
            sums[f"lstm.bias_hh_l{n}"] = sums[f"lstm.bias_ih_l{n}"]
            add_products(f"lstm.weight_ih_l{n}", d_gates, layer.inputs)
            add_products(f"lstm.weight_hh_l{n}", d_gates, _earlier(layer.outputs))
            d_flow = self._product(d_gates, self._matrices[f"lstm.weight_ih_l{n}"])
        one_hot = torch.eye(SYMBOLS, dtype=self._precision, device=tokens.device)
        add_products("embedding.weight", torch.embedding(one_hot, symbols), d_flow)

    def _forward(self, n: int, inputs: Tensor) -> _Layer:
        gates = self._product(inputs, self._matrices[f"lstm.weight_ih_l{n}"].T)
        gates += self._weights[f"lstm.bias_ih_l{n}"] + self._weights[f"lstm.bias_hh_l{n}"]
        recurrent, hidden = self._matrices[f"lstm.weight_hh_l{n}"].T, self._architecture.hidden
        cells, outputs = gates.new_empty(2, *gates.shape[:2], hidden)
        cell, output = gates.new_zeros(len(gates), hidden), None
        for step, i, f, g, o, new_cell, new_output in _steps(gates, *gates.chunk(4, dim=2), cells, outputs):
            if output is not None:
                self._add_product(step, output, recurrent)
            cell = torch.addcmul(f.sigmoid_() * cell, i.sigmoid_(), g.tanh_(), out=new_cell)
            output = torch.mul(o.sigmoid_(), cell.tanh(), out=new_output)
        return _Layer(inputs, gates, cells, outputs)

    def _backward(self, n: int, layer: _Layer, d_outputs: Tensor) -> Tensor:
        """Give the gradient of the gates. All that doesn't depend on later steps is done before the loop over time."""
        (i, f, g, o), squashed = layer.gates.chunk(4, dim=2), layer.cells.tanh()
        by_cell = _times_sigmoid_slope(g, i), _times_sigmoid_slope(_earlier(layer.cells), f), _times_tanh_slope(i, g)
        d_gates = torch.stack([*by_cell, _times_sigmoid_slope(squashed, o)], dim=2)
        del by_cell
        through = _times_tanh_slope(o, squashed)
        steps = _steps(d_gates.flatten(2), d_gates[:, :, :3], d_gates[:, :, 3], d_outputs, through, f)
        d_cell, d_later = torch.zeros_like(d_outputs[:, 0]), None
        for d_step, d_ifg, d_o, d_output, through_output, forget in reversed(steps):
            if d_later is not None:
                self._add_product(d_output, d_later, self._matrices[f"lstm.weight_hh_l{n}"])
            d_ifg.mul_(d_cell.addcmul_(d_output, through_output)[:, None])
            d_o.mul_(d_output)
            d_cell.mul_(forget)
            d_later = d_step
        return d_gates.flatten(2)

    def _product(self, left: Tensor, right: Tensor) -> Tensor:
        return (left.to(self._precision) @ right).float()

    def _add_product(self, total: Tensor, left: Tensor, right: Tensor) -> None:
        if right.dtype == total.dtype:
            total.addmm_(left, right)
        else:
            total.add_(left.to(right.dtype) @ right)


def _runs(rows: list[int]) -> Iterator[_Run]:
    phone = row = 0
    for each, alike in groupby(rows):
        phones = len(list(alike))
        if each:
            yield _Run(slice(phone, phone + phones), slice(row, row + phones * each))
        phone, row = phone + phones, row + phones * each


def _steps(*sequences: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(each.unbind(dim=1) for each in sequences), strict=True))


def _earlier(sequence: Tensor) -> Tensor:
    """Give each step the values of the step before it, and the first one zeros."""
    return torch.nn.functional.pad(sequence[:, :-1], (0, 0, 1, 0))
