"""FedProx: a phone's loss gains the term mu/2 × |weights − model|², which holds it near the model that it received.

Li et al., "Federated Optimization in Heterogeneous Networks", MLSys 2020. `--proximal` sets mu, under any algorithm.
"""

from collections.abc import Sequence
from dataclasses import replace

from fedkeys.algorithms.interface import LocalTask
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Array


def with_proximal_term(task: LocalTask) -> LocalTask:
    """Add that term's gradient to the task's."""

    def gradient(weights: Array, batch: Sequence[Tokens]) -> Array:
        return task.gradient(weights, batch) + task.work.proximal * (weights - task.model)

    return replace(task, gradient=gradient)
