"""SCAFFOLD: each local step is corrected by how far the phone's usual gradient lies from the fleet's.

Karimireddy et al., "SCAFFOLD: Stochastic Controlled Averaging for Federated Learning", ICML 2020, with its option II.
A phone's state is its control variate c_i. The server broadcasts their mean c, and a phone sends the change of its own.
"""

import numpy as np

from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask, RoundResult
from fedkeys.models.weights import Weights


def client_update(task: LocalTask) -> LocalResult:
    """Step along gradient − c_i + c. The mean of the gradients on the way becomes the new c_i."""
    if not task.batches:
        return LocalResult({}, state=task.state)
    c = {name: task.broadcast.get(name, 0) for name in task.model}
    c_i = {name: task.state.get(name, 0) for name in task.model}
    weights = task.model
    for batch in task.batches:
        gradient = task.gradient(weights, batch)
        weights = task.step(weights, {name: gradient[name] - c_i[name] + c[name] for name in weights})
    change, total_rate = task.change_to(weights), len(task.batches) * task.work.learning_rate
    c_i_change = {name: -change[name] / total_rate - c[name] for name in change}
    return LocalResult(change, extras=c_i_change, state={name: c_i[name] + c_i_change[name] for name in change})


def broadcast(round: RoundResult) -> Weights:
    """Keep c the mean of every phone's c_i, also while the fleet grows: a newcomer's is zero."""
    before = round.broadcast
    share = float(before.get("phones", 0)) / round.phones
    c = {name: total / round.phones + share * before.get(name, 0) for name, total in round.extras.items()}
    return c | {"phones": np.array(round.phones, np.float32)}


ALGORITHM = Algorithm(
    client_update=client_update,
    extra_shapes=lambda shapes: shapes,
    broadcast=broadcast,
    defaults={"weighting": "uniform"},
)
