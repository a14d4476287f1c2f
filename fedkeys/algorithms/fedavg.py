"""FedAvg: phones chosen at random run SGD, and the model moves by the weighted mean of their changes.

McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", AISTATS 2017.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fedkeys.algorithms.interface import Algorithm, Candidate, LocalResult, LocalTask
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.models.weights import Array, Weights

# Those of --algorithm fedavg. A run with no flags lays tuned.py's over them.
DEFAULTS = {
    "rounds": 300,
    "selection": "random",
    "epochs": 1,
    "batch_size": 10,
    "max_examples": "all",
    "client_lr": 1.0,
    "proximal": 0.0,
    "gradient_clip": 0.0,
    "server_optimizer": "sgd",  # names `server_step` below
    "server_decay": 0.0,
    "weight_decay": 0.0,
    "averaging": 0.0,  # of the model over recent rounds, not of the phones' changes
    "init_gain": 1.0,
    "correct": "none",
    "weighting": "examples",
    "defence": "none",
    "wire_precision": "fp32",
}
# The sum is kept in 64-bit integers, in which this stands for 1.
_ONE = 2.0**24
_CAPACITY = 2.0**62


def at_random(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
    """Choose the phones to invite, each as likely as any other."""
    return [candidates[index] for index in rng.permutation(len(candidates))[:count].tolist()]


def client_update(task: LocalTask) -> LocalResult:
    """Take a step of SGD for each batch, and send how far the weights moved."""
    weights = task.model
    for batch in task.batches:
        weights = task.step(weights, task.gradient(weights, batch))
    return LocalResult(task.change_to(weights))


class WeightedMean:
    """Averages the phones' changes: sum(weight * change) / sum(weight). A weight is a phone's number of examples.

    Changes are added as they come, to one sum of integers, where their order doesn't matter.
    """

    def __init__(self, length: int) -> None:
        self._sum = np.zeros(length, np.int64)
        self._weight = 0
        self._largest_possible = 0.0

    def add(self, change: Array, weight: float, scale: float = 1.0) -> None:
        """Add a flat change, times its `scale` and its weight. If the sum could overflow, add nothing and raise."""
        weight = round(weight * _ONE)
        largest = self._largest_possible + max(float(change.max()), -float(change.min())) * weight
        if largest >= _CAPACITY:
            raise ProtocolError(Refusal.ABSURD_WEIGHT)
        term = change * np.float32(scale * weight)
        np.add(self._sum, np.rint(term, out=term), out=self._sum, dtype=np.int64, casting="unsafe")
        self._weight += weight
        self._largest_possible = largest

    def result(self) -> Array | None:
        """Divide the sum by the total weight, if there is any."""
        return (self._sum / float(self._weight)).astype(np.float32) if self._weight else None

    def total(self) -> NDArray[np.float64]:
        """Give the undivided sum, to which a private run adds its noise."""
        return self._sum / _ONE


def server_step(change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
    """Move the model by the mean change itself."""
    return change, memory


ALGORITHM = Algorithm(client_update=client_update, defaults=DEFAULTS)
