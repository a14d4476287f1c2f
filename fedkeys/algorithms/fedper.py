"""FedPer: phones share the network's base, and each keeps a last layer, its head, to itself.

Arivazhagan et al., "Federated Learning with Personalization Layers", 2019. The paper has no model for a newcomer. Here
phones also train a global head on the base that they received, and a phone's own head starts as a copy of it.
"""

from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.models.weights import Weights


def head_of(weights: Weights) -> Weights:
    """Pick the tensors of the last layer that the network defines: in the LSTM, `output`."""
    layer = list(weights)[-1].rpartition(".")[0]
    return {name: value for name, value in weights.items() if name.rpartition(".")[0] == layer}


def personal_model(task: LocalTask) -> Weights:
    """Put the phone's head on the shared base."""
    return task.model | task.state


def client_update(task: LocalTask) -> LocalResult:
    """Train the base under the phone's head, which stays here. Send the changes of the base and the global head."""
    weights, global_head = personal_model(task), head_of(task.model)
    for batch in task.batches:
        weights = task.step(weights, task.gradient(weights, batch))
        global_head = task.step(global_head, task.gradient(task.model | global_head, batch))
    return LocalResult(task.change_to(weights | global_head), state=head_of(weights))


ALGORITHM = Algorithm(client_update=client_update, personal_model=personal_model, gradients_per_batch=2)
