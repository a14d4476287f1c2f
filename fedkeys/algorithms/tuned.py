"""`tuned`, the default: each phone takes one step on a sample of its text, and the server steps with Muon.

It is FedOpt (Reddi et al., ICLR 2021) with the optimiser of Jordan et al., "Muon: An optimizer for hidden layers in
neural networks", 2024. It invites the phones whose text the model has seen least.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nsmallest

import numpy as np

from fedkeys.algorithms import fedavg
from fedkeys.algorithms.fedopt import Adam
from fedkeys.algorithms.interface import Algorithm, Candidate
from fedkeys.models.weights import Array, Weights, is_inner_matrix

# A run with no flags has these, over the common defaults in `config/options.py`.
DEFAULTS = {
    "rounds": 450,
    "selection": "freshest",
    "window": 40,
    "batch_size": 56,
    "max_examples": 56,
    "gradient_clip": 5.0,
    "server_optimizer": "muon",  # names `Muon` below
    "server_decay": 0.5,
    "weight_decay": 0.1,
    "averaging": 0.1,
    "init_gain": 2.0,
    "wire_precision": "compact",
}


def freshest_first(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
    """Choose the phones whose text the model has seen least, or it memorises the few that are always online."""
    return nsmallest(count, fedavg.at_random(candidates, len(candidates), rng), key=lambda candidate: candidate.passes)


@dataclass(frozen=True)
class Muon:
    """Moves the inner matrices by their orthogonalised momentum, and the rest by Adam."""

    beta: float = 0.8

    def __call__(self, change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        matrices = [name for name, value in change.items() if is_inner_matrix(value)]
        others = {name: value for name, value in change.items() if name not in matrices}
        direction, new = Adam(beta1=self.beta)(others, memory, step)
        for name in matrices:
            unit = _unit(change[name])
            velocity = new[f"velocity/{name}"] = self.beta * memory.get(f"velocity/{name}", 0) + unit
            # The factor gives the step about the size of Adam's.
            ahead = (unit + self.beta * velocity).astype(np.float32, copy=False)
            direction[name] = 0.2 * math.sqrt(max(unit.shape)) * orthogonalised(ahead)
        return direction, new


def _unit(matrix: Array) -> Array:
    return matrix / (float(np.linalg.norm(matrix)) + 1e-12)


def orthogonalised(matrix: Array) -> Array:
    """Bring every singular value of a matrix near 1, by five Newton–Schulz steps.

    Each multiplies the matrix by a polynomial of its Gram matrix. That is the smaller, so the steps are taken on it.
    """
    if len(matrix) < matrix.shape[1]:
        return orthogonalised(matrix.T).T
    matrix = _unit(matrix)
    gram = matrix.T @ matrix
    factor = step = _polynomial(gram)
    for _ in range(4):
        gram = step @ gram @ step
        factor = factor @ (step := _polynomial(gram))
    return matrix @ factor


def _polynomial(gram: Array) -> Array:
    return 3.4445 * np.eye(len(gram), dtype=gram.dtype) - 4.775 * gram + 2.0315 * (gram @ gram)


ALGORITHM = Algorithm(client_update=fedavg.client_update, defaults=DEFAULTS)
