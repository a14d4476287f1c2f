"""Train the standard network on generated chat, and store its weights in half precision."""

import argparse
import random
import string
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import safetensors.numpy
from cleaning import Line, cleaned, varied
from threadpoolctl import threadpool_limits

from fedkeys.algorithms.tuned import Muon
from fedkeys.coordinator.tasks.training import rate_schedule
from fedkeys.device_sim.training.compiler import compiled_kernel
from fedkeys.device_sim.training.native import Kernel, NativeGradient
from fedkeys.models.symbols import BOUNDARY, Tokens, stream
from fedkeys.models.weights import Architecture, Array, Weights, initial_weights, is_inner_matrix

STEPS, BATCH, WINDOW = 1_200, 64, 64
RATE, DECAY, WEIGHT_DECAY = 0.025, 0.8, 0.2
LOGIT_SCALE = 0.76
"""People are harder to predict than the language model, so the network has to be less sure of them."""
EMBEDDING_SCALE = 0.5
"""The input matrix is divided by it, so no prediction changes. Else that matrix fills half of a clipped report."""
_LETTERS = list(string.ascii_letters.encode())
_CASE_BIT = 32


def symbols_and_targets(lines: list[Line], seed: int) -> tuple[Tokens, Tokens]:
    """Vary the text, and give its symbols, with each one's rivals as [symbol, version]. Only letters have any."""
    symbols = stream([message.encode() for message in varied([line.text for line in lines], random.Random(seed))])
    targets = symbols[:, None].repeat(lines[0].letters.shape[1], axis=1)
    letters = np.isin(symbols, _LETTERS)
    targets[letters] = np.concatenate([line.letters for line in lines]) | targets[letters] & _CASE_BIT
    return symbols, targets


def batches(lines: list[Line]) -> Iterator[tuple[Tokens, Tokens]]:
    """Give windows of symbols, and their targets in the kernel's order. Every pass varies the text anew."""
    for seed in count():
        rng, (symbols, targets) = np.random.default_rng(seed), symbols_and_targets(lines, seed)
        starts, boundaries = np.arange(0, len(symbols), WINDOW), np.flatnonzero(symbols == BOUNDARY)
        # Half start with a message, as the keyboard does, and half anywhere, as phones' windows do.
        starts[::2] = boundaries[np.searchsorted(boundaries, starts[::2])]
        for batch in np.array_split(rng.permutation(starts), -(-len(starts) // BATCH)):
            places = (np.arange(WINDOW + 1)[:, None] + batch) % len(symbols)
            yield symbols[places].T, targets[places[1:].ravel()]


class DistillingKernel(Kernel):
    """The native kernel, with a loss that is the mean over all the versions of each target."""

    versions: Tokens
    """Those of the next batch, as [target, version]."""

    def cross_entropy(self, logits: Array, bias: Array, d_bias: Array, targets: Tokens, scale: float) -> float:
        nats = super().cross_entropy(logits, bias, d_bias, targets, scale)
        # `logits` now holds the gradient. Spread each target's part of it over its versions.
        rows = np.arange(len(targets))
        logits[rows, targets] += scale
        for version in self.versions.T:
            logits[rows, version] -= scale / self.versions.shape[1]
        d_bias[:] = logits.sum(axis=0)
        return nats


def train(lines: list[Line], steps: int) -> Weights:
    """Run ordinary training, with the optimiser that `tuned` uses on the server."""
    kernel, rate = DistillingKernel(compiled_kernel("fp32")), rate_schedule(RATE, steps, DECAY)
    weights, memory = initial_weights(Architecture(), seed=0, gain=2.0), Weights()
    for step, (windows, kernel.versions) in zip(range(1, steps + 1), batches(lines), strict=False):
        downhill = {name: np.zeros_like(tensor) for name, tensor in weights.items()}
        nats = NativeGradient(Architecture(), kernel)(weights, list(windows), -1 / len(kernel.versions), downhill)
        direction, memory = Muon(beta=0.9)(downhill, memory, step)
        for name, tensor in weights.items():
            tensor += rate(step) * (direction[name] - WEIGHT_DECAY * is_inner_matrix(tensor) * tensor)
        if step % 100 == 0:
            print(f"Step {step}: a loss of {nats / len(kernel.versions):.3f} nats", flush=True)
    return weights


def shipped(weights: Weights) -> bytes:
    """Scale the weights, and encode them in half precision."""
    scales = {"embedding.weight": EMBEDDING_SCALE, "lstm.weight_ih_l0": 1 / EMBEDDING_SCALE}
    scales |= dict.fromkeys(("output.weight", "output.bias"), LOGIT_SCALE)
    return safetensors.numpy.save({name: np.float16(scales.get(name, 1) * each) for name, each in weights.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the folder that generate.py wrote")
    parser.add_argument("out", type=Path, help="the file for the weights, which --init takes")
    parser.add_argument("--steps", type=int, default=STEPS, help="default: %(default)s")
    arguments = parser.parse_args()
    files = sorted(arguments.text.glob("*.txt"))
    lines = list(cleaned(Line.of(row) for path in files for row in path.read_text("utf-8").splitlines()))
    if not lines:
        parser.error(f"{arguments.text} holds no chat. Run generate.py first.")
    print(f"{len(lines):,} lines of {sum(len(line.text) for line in lines):,} characters in all")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        arguments.out.write_bytes(shipped(train(lines, arguments.steps)))


if __name__ == "__main__":
    main()
