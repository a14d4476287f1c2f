"""FedOpt: the server treats the mean change as a gradient for an ordinary optimiser. `--server-optimizer` names one.

Reddi et al., "Adaptive Federated Optimization", ICLR 2021. Each is a pure function, and checkpoints store its memory.
Unlike the paper's Algorithm 2, Adam and Yogi correct their estimates for starting at zero, as the usual Adam does.
"""

from dataclasses import dataclass

import numpy as np

from fedkeys.models.weights import Array, Weights


@dataclass(frozen=True)
class Momentum:
    """Moves by a decaying sum of the changes so far (FedAvgM)."""

    beta: float = 0.9

    def __call__(self, change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
        velocity = {name: self.beta * memory.get(name, 0) + value for name, value in change.items()}
        return velocity, velocity


@dataclass(frozen=True)
class Adam:
    """Moves each weight by its recent mean change, divided by the recent size of its changes."""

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
