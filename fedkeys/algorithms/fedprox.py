"""FedProx: a phone's loss gains the term mu/2 × |weights − model|², which holds it near the model that it received.

Li et al., "Federated Optimization in Heterogeneous Networks", MLSys 2020. `--proximal` sets mu.
"""

from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.models.weights import Weights


def train_near_model(task: LocalTask, weights: Weights) -> Weights:
    """Run SGD from these weights, with that term's gradient added to each batch's."""
    mu = task.work.proximal
    for batch in task.batches:
        gradient, distance = task.gradient(weights, batch), task.change_to(weights)
        weights = task.step(weights, {name: gradient[name] + mu * distance[name] for name in weights})
    return weights


def client_update(task: LocalTask) -> LocalResult:
    """Train from the received model, and send how far the weights moved."""
    return LocalResult(task.change_to(train_near_model(task, task.model)))


ALGORITHM = Algorithm(client_update=client_update, defaults={"proximal": 0.01})
