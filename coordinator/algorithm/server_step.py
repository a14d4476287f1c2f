"""The server's step: how the round's average change becomes the next model.

Each step is a pure function, and its memory a dictionary of arrays that checkpoints store. Treating the
average change as a gradient for an ordinary optimiser is FedOpt (Reddi et al. 2021).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedkeys.models.weights import Array, Weights, is_inner_matrix


class ServerStep(Protocol):
    def __call__(self, change: Weights, memory: Weights, step: int, /) -> tuple[Weights, Weights]:
        """The direction to move the model in, and the new memory. Steps count from 1; memory starts empty."""


def sgd(change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
    """At a server rate of 1, plain FedAvg (McMahan et al. 2017)."""
    return change, memory


@dataclass(frozen=True)
class Momentum:
    beta: float = 0.9

    def __call__(self, change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        velocity = {name: self.beta * memory.get(name, 0) + value for name, value in change.items()}
        return velocity, velocity


@dataclass(frozen=True)
class Adam:
    beta1: float = 0.9
    beta2: float = 0.99
    epsilon: float = 1e-5

    def __call__(self, change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        direction, new = {}, {}
        for name, value in change.items():
            mean = new[f"mean/{name}"] = self.beta1 * memory.get(f"mean/{name}", 0) + (1 - self.beta1) * value
            square = memory.get(f"square/{name}", np.zeros_like(value))
            square = new[f"square/{name}"] = square + (1 - self.beta2) * self._pull(square, value * value)
            spread = np.sqrt(square / (1 - self.beta2**step)) + self.epsilon
            direction[name] = mean / (1 - self.beta1**step) / spread
        return direction, new

    def _pull(self, square: Array, observed: Array) -> Array:
        return observed - square


class Yogi(Adam):
    """Adam whose estimate of the spread moves by what was observed, and so forgets slowly."""

    def _pull(self, square: Array, observed: Array) -> Array:
        pull: Array = observed * np.sign(observed - square)
        return pull


@dataclass(frozen=True)
class Muon:
    """Orthogonalised momentum (Jordan et al. 2024) for the inner matrices, and Adam for the rest."""

    beta: float = 0.8
    rest: Adam = Adam(beta1=0.8)
    rest_scale: float = 1.0

    def __call__(self, change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        matrices = [name for name, value in change.items() if is_inner_matrix(value)]
        others = {name: value for name, value in change.items() if name not in matrices}
        direction, new = self.rest(others, memory, step)
        direction = {name: self.rest_scale * value for name, value in direction.items()}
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
    """Five Newton–Schulz steps, which bring every singular value of a matrix near 1."""
    matrix = _unit(matrix)
    for _ in range(5):
        gram = matrix.T @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * (gram @ gram) - 4.775 * gram)
    return matrix


SERVER_STEPS: dict[str, ServerStep] = {
    "sgd": sgd,
    "momentum": Momentum(),
    "adam": Adam(),
    "yogi": Yogi(),
    "muon": Muon(),
}


def rate_schedule(rate: float, rounds: int, decay: float) -> Callable[[int], float]:
    """A steady rate that falls in a line towards zero over the last `decay` share of the rounds."""
    return lambda number: rate * min(1.0, (rounds - number + 1) / max(decay * rounds, 1.0))
