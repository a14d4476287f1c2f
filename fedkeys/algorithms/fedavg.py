"""FedAvg: phones chosen at random run SGD, and the model moves by the weighted mean of their changes.

McMahan et al., "Communication-Efficient Learning of Deep Networks from Decentralized Data", AISTATS 2017.
The mean itself is `Mean(Sum())`, in `aggregators/sum.py`. The common defaults, in `config/options.py`, are FedAvg's.
"""

from collections.abc import Sequence

import numpy as np

from fedkeys.algorithms.interface import Algorithm, Candidate, LocalResult, LocalTask
from fedkeys.models.weights import Weights


def at_random(candidates: Sequence[Candidate], count: int, rng: np.random.Generator) -> Sequence[Candidate]:
    """Choose the phones to invite, each as likely as any other."""
    return [candidates[index] for index in rng.permutation(len(candidates))[:count].tolist()]


def client_update(task: LocalTask) -> LocalResult:
    """Take a step of SGD for each batch, and send how far the weights moved."""
    weights = task.model
    for batch in task.batches:
        weights = task.step(weights, task.gradient(weights, batch))
    return LocalResult(task.change_to(weights))


def server_step(change: Weights, memory: Weights, step: int) -> tuple[Weights, Weights]:
    """Move the model by the mean change itself."""
    return change, memory


ALGORITHM = Algorithm(client_update=client_update)
