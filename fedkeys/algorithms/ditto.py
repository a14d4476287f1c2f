"""Ditto: beside FedAvg, each phone trains a whole model of its own, which is pulled towards the global one.

Li et al., "Ditto: Fair and Robust Federated Learning Through Personalization", ICML 2021. `--proximal` sets the pull,
which the paper calls lambda. A phone's own model starts as the first global one that it receives.
"""

from fedkeys.algorithms import fedavg, fedprox
from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.models.weights import Weights


def personal_model(task: LocalTask) -> Weights:
    """Give the phone's own model, or the global one until it has one."""
    return task.model | task.state


def client_update(task: LocalTask) -> LocalResult:
    """Send FedAvg's change, and keep the phone's own model after as many steps."""
    return LocalResult(fedavg.client_update(task).change, state=fedprox.train_near_model(task, personal_model(task)))


ALGORITHM = Algorithm(
    client_update=client_update, personal_model=personal_model, gradients_per_batch=2, defaults={"proximal": 0.1}
)
