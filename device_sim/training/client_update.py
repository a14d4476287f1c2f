"""Run the phone's half of an algorithm, and check what it gives, so that a mistake in it is named."""

from collections.abc import Container
from typing import Any

import numpy as np

from fedkeys.algorithms import fedavg, fedprox
from fedkeys.algorithms.checks import filled, named_arrays
from fedkeys.algorithms.interface import Algorithm, LocalResult, LocalTask
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.device_sim.training.batches import Batches
from fedkeys.device_sim.training.gradient import Gradient, Gradients
from fedkeys.errors import InputError
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Shapes, Weights, shapes_of, without


@np.errstate(all="ignore")  # the caller looks for divergence in the result
def run_client_update(
    algorithm: Algorithm | None, task: LocalTask, extra_shapes: Shapes, frozen: Container[str] = ()
) -> LocalResult:
    """Run an algorithm's client update, or else plain SGD. Fill in the tensors left out, and drop the frozen."""
    update = algorithm.client_update if algorithm else None
    if update is None or update is fedavg.client_update:
        update = fedprox.client_update if task.work.proximal else fedavg.client_update
    shapes = shapes_of(task.model)
    result: Any = update(task)
    if not isinstance(result, LocalResult):
        raise InputError(f"client_update must return a fedkeys.LocalResult, not a {type(result).__name__}.")
    extras = without(frozen, named_arrays(result.extras, "client_update's extras"))
    return LocalResult(
        without(frozen, filled(result.change, shapes, "client_update's change", "the model")),
        filled(extras, extra_shapes, "client_update's extras", "the algorithm's extra_shapes"),
        named_arrays(result.state, "client_update's state"),
        result.loss,
    )


@np.errstate(all="ignore")
def run_personal_model(algorithm: Algorithm, task: LocalTask) -> Weights:
    """Have an algorithm make a phone's personal model. A tensor that it leaves out is the global model's."""
    assert algorithm.personal_model
    model = dict(task.model)
    given = named_arrays(algorithm.personal_model(task), "personal_model's result")
    return filled(model | given, shapes_of(model), "personal_model's result", "the model")


def train_locally(add_gradient: Gradient, model: Weights, batches: Batches, work: LocalWork) -> tuple[Weights, float]:
    """Run SGD outside any federation. Return the new weights, and the mean loss in nats."""
    gradients = Gradients(add_gradient, shapes_of(model))
    task = LocalTask(
        broadcast={},
        state={},
        model=model,
        batches=batches.steps,
        gradient=gradients.gradient,
        loss=gradients.loss,
        work=work,
        phone="",
        round=0,
        rng=generator(0, "client update"),
    )
    change = run_client_update(None, task, {}).change
    return {name: np.asarray(tensor + change[name]) for name, tensor in model.items()}, gradients.mean_loss
