"""Top-k with error feedback: a phone sends the largest entries of its change, and adds the rest to its next one.

Stich et al., "Sparsified SGD with Memory", NeurIPS 2018. `--top-share` sets k, as a share of each tensor. All else is
`tuned`'s. It needs no encoding, since zeros don't travel.
"""

import math

import numpy as np

from fedkeys.algorithms import fedavg, tuned
from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.models.weights import Array


def largest(tensor: Array, share: float) -> Array:
    """Keep a share of a tensor's entries, one at least and any that tie with them. Make the others zero."""
    sizes, count = np.abs(tensor), math.ceil(share * tensor.size)
    least = np.partition(sizes, -count, axis=None)[-count]
    return np.where(sizes >= least, tensor, 0)


def client_update(task: LocalTask) -> LocalResult:
    """Add to FedAvg's change what was held back so far. Send the largest of that, and hold the rest back."""
    change = fedavg.client_update(task).change
    owed = {name: np.asarray(value + task.state.get(name, 0)) for name, value in change.items()}
    sent = {name: largest(value, task.work.top_share) for name, value in owed.items()}
    return LocalResult(sent, state={name: owed[name] - sent[name] for name in owed})


ALGORITHM = Algorithm(client_update=client_update, defaults=tuned.DEFAULTS | {"top_share": 0.01})
