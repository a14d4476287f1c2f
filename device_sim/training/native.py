"""The gradient that plain.py gets from torch, worked out by hand over the functions of lstm.c and product.h."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import Structure, byref, c_double, c_float, c_int64, c_void_p
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedkeys.models.scores import Score
from fedkeys.models.symbols import PADDING, SYMBOLS, Tokens, padded, stream
from fedkeys.models.weights import Architecture, Array, Weights

# The kernel keeps every step of a message, so a longer one is left to ONNX.
LONGEST_SCORED = 4_096
_WIDEST_PANEL = 64
_CACHE_LINE = 16


class _Matrix(Structure):
    _fields_ = (("values", c_void_p), *((name, c_int64) for name in ("rows", "columns", "row_step", "column_step")))


class _Layer(Structure):
    _fields_ = (
        *(("steps", c_int64), ("sizes", c_void_p)),
        *((name, _Matrix) for name in ("gates", "cells", "outputs", "earlier")),
    )


class Layer(NamedTuple):
    sizes: Tokens
    gates: Array
    cells: Array
    outputs: Array
    earlier: Array


class _Forward(NamedTuple):
    logits: Array
    """Without the bias."""
    targets: Tokens
    symbols: Tokens
    passes: list[tuple[Array, Tokens, Layer]]
    """Each layer's distinct inputs, which of them each row takes, and what it worked out."""


def _address(array: NDArray[Any]) -> c_void_p:
    return c_void_p(array.ctypes.data)


def _matrix(array: Array) -> _Matrix:
    return _Matrix(_address(array), *array.shape, array.strides[0] // 4, array.strides[1] // 4)


def _layer(layer: Layer) -> _Layer:
    return _Layer(len(layer.sizes), _address(layer.sizes), *map(_matrix, layer[1:]))


def _aligned(size: int) -> Array:
    spare = np.empty(size + _CACHE_LINE, np.float32)
    return spare[-spare.ctypes.data // 4 % _CACHE_LINE :][:size]


def scratch(rows: int, columns: int) -> Array:
    """Allocate a matrix. Rows have room for whole panels and a line more, so they don't share one cache set."""
    pitch = -(-columns // _WIDEST_PANEL) * _WIDEST_PANEL + _CACHE_LINE
    return _aligned(rows * pitch).reshape(rows, pitch)[:, :columns]


def zeroed(rows: int, columns: int) -> Array:
    matrix = scratch(rows, columns)
    matrix.fill(0)
    return matrix


class Kernel:
    def __init__(self, library: Path) -> None:
        self._c = ctypes.CDLL(str(library))
        self._c.packed_words.restype, self._c.cross_entropy.restype = c_int64, c_double

    @contextmanager
    def flushing_denormals(self) -> Iterator[None]:
        before = self._c.flush_denormals()
        try:
            yield
        finally:
            self._c.restore_denormals(c_int64(before))

    def product(self, left: Array, right: Array) -> Array:
        if not len(right):
            return zeroed(len(left), right.shape[1])
        return self._multiply(scratch(len(left), right.shape[1]), left, right, add=False)

    def add_product(self, total: Array, left: Array, right: Array) -> None:
        if total.shape[1] % _WIDEST_PANEL:
            total += self.product(left, right)
        else:
            self._multiply(total, left, right, add=True)

    def forward(self, sizes: Tokens, drives: Array, which: Tokens, recurrent: Array) -> Layer:
        rows, hidden = len(which), recurrent.shape[1]
        layer = Layer(sizes, scratch(rows, 4 * hidden), *(scratch(rows, hidden) for _ in range(3)))
        packed, zeros = self._packed(recurrent.T), zeroed(1, hidden)
        self._c.forward(byref(_layer(layer)), byref(_matrix(drives)), _address(which), *map(_address, (packed, zeros)))
        return layer

    def backward(self, layer: Layer, d_outputs: Array, drives: int, which: Tokens, recurrent: Array) -> Array:
        """Give the gradient of the drives. `layer.gates` becomes that of the gates."""
        hidden, packed = recurrent.shape[1], self._packed(recurrent)
        d_drives, d_cells, zeros = zeroed(drives, 4 * hidden), zeroed(layer.sizes[0], hidden), zeroed(1, hidden)
        self._c.backward(
            *(byref(_layer(layer)), byref(_matrix(d_outputs)), byref(_matrix(d_drives)), _address(which)),
            *(_address(packed), byref(_matrix(d_cells)), _address(zeros)),
        )
        return d_drives

    def cross_entropy(self, logits: Array, bias: Array, d_bias: Array, targets: Tokens, scale: float) -> float:
        arrays = (_address(bias), _address(d_bias), _address(targets))
        return float(self._c.cross_entropy(byref(_matrix(logits)), *arrays, c_float(scale)))

    def _multiply(self, result: Array, left: Array, right: Array, *, add: bool) -> Array:
        packed = self._packed(right)
        self._c.multiply(byref(_matrix(result)), byref(_matrix(left)), _address(packed), c_int64(add))
        return result

    def _packed(self, matrix: Array) -> Array:
        packed = _aligned(self._c.packed_words(*map(c_int64, matrix.shape)))
        self._c.pack(_address(packed), byref(_matrix(matrix)))
        return packed


class NativeGradient:
    def __init__(self, architecture: Architecture, kernel: Kernel) -> None:
        self._layers, self._kernel = range(architecture.layers), kernel

    def __call__(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        with self._kernel.flushing_denormals():
            return self._add(weights, examples, scale, gradient)

    def score(self, weights: Weights, messages: Sequence[bytes]) -> Score:
        """Score messages as `score_messages` does, but on the weights themselves, so that nothing is exported."""
        total, unused = Score(), np.zeros(SYMBOLS, np.float32)
        for batch in _batches_to_score(messages):
            with self._kernel.flushing_denormals():
                logits, targets = self._forward(weights, batch)[:2]
                correct = ((logits + weights["output.bias"]).argmax(axis=1) == targets).sum()
                nats = self._kernel.cross_entropy(logits, weights["output.bias"], unused, targets, 0)
            total += Score(len(targets), int(correct), nats / math.log(2))
        return total

    def _forward(self, weights: Weights, examples: Sequence[Tokens]) -> _Forward:
        product = self._kernel.product
        tokens = padded(sorted(examples, key=len, reverse=True))
        real = tokens[1:] != PADDING
        sizes, targets = real.sum(axis=1, dtype=np.int64), tokens[1:][real]
        # The first layer's input takes one of a few dozen values, so it is multiplied once for each of those.
        symbols, which = np.unique(tokens[:-1][real], return_inverse=True)
        inputs, passes = weights["embedding.weight"][symbols], []

        for n in self._layers:
            drives = product(inputs, weights[f"lstm.weight_ih_l{n}"].T)
            drives += weights[f"lstm.bias_ih_l{n}"] + weights[f"lstm.bias_hh_l{n}"]
            layer = self._kernel.forward(sizes, drives, which, weights[f"lstm.weight_hh_l{n}"])
            passes.append((inputs, which, layer))
            inputs, which = layer.outputs, np.arange(len(targets))
        return _Forward(product(inputs, weights["output.weight"].T), targets, symbols, passes)

    def _add(self, weights: Weights, examples: Sequence[Tokens], scale: float, gradient: Weights) -> float:
        kernel, product, add_product = self._kernel, self._kernel.product, self._kernel.add_product
        logits, targets, symbols, passes = self._forward(weights, examples)
        sizes, inputs = passes[-1][2].sizes, passes[-1][2].outputs
        nats = kernel.cross_entropy(logits, weights["output.bias"], gradient["output.bias"], targets, scale)
        add_product(gradient["output.weight"], logits.T, inputs)
        d_inputs = product(logits, weights["output.weight"])

        for n in reversed(self._layers):
            inputs, which, layer = passes.pop()
            d_drives = kernel.backward(layer, d_inputs, len(inputs), which, weights[f"lstm.weight_hh_l{n}"])
            add_product(gradient[f"lstm.weight_hh_l{n}"], layer.gates[sizes[0] :].T, layer.earlier[sizes[0] :])
            add_product(gradient[f"lstm.weight_ih_l{n}"], d_drives.T, inputs)
            d_bias = d_drives.sum(axis=0)
            gradient[f"lstm.bias_ih_l{n}"] += d_bias
            gradient[f"lstm.bias_hh_l{n}"] += d_bias
            d_inputs = product(d_drives, weights[f"lstm.weight_ih_l{n}"])
        gradient["embedding.weight"][symbols] += d_inputs
        return nats


def _batches_to_score(messages: Sequence[bytes]) -> Iterator[list[Tokens]]:
    """Group messages, so that a group needs about as much memory as the longest message that is scored."""
    groups = np.cumsum([len(message) + 1 for message in messages]) // LONGEST_SCORED
    for _, group in groupby(zip(groups, messages, strict=True), key=itemgetter(0)):
        yield [stream([message]) for _, message in group]
