"""From the settings to the task of training. Each is read only where it has an effect."""

from dataclasses import replace

from fedkeys.algorithms import ALGORITHMS, SERVER_STEPS, runs_on_any_phone, trains_by_plain_sgd
from fedkeys.algorithms.checks import checked_shapes
from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config.facts import Facts
from fedkeys.config.layers import Folded
from fedkeys.config.settings import SCRIPT
from fedkeys.coordinator.tasks.training import Training, rate_schedule
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.device_sim.training.own_code import network_named
from fedkeys.errors import InputError, named
from fedkeys.models.public_start import is_trained
from fedkeys.models.weights import Architecture, Shapes, without

# Of the deadline. The rest is for the download and the upload.
TIMED_SHARE = 2 / 3
# A coordinator on its own waits this long after the last transfer moved, unless it is given a deadline.
FLEXIBLE_DEADLINE = 30.0


def training_for(
    values: Folded, facts: Facts, algorithm: Algorithm, network: ModelSpec, *, weighs: bool, exact: bool
) -> Training:
    """Complete an algorithm. Its aggregator says whether it `weighs` reports, and leaves their counts `exact`."""
    if not algorithm.server_step:
        algorithm = replace(algorithm, server_step=SERVER_STEPS[values.server_optimizer][0])
    if not algorithm.server_lr:
        algorithm = replace(algorithm, server_lr=rate_schedule(values.server_lr, values.rounds, values.server_decay))
    work = local_work(values, facts)
    several_steps = bool(algorithm.local_work) or _takes_several_steps(work)
    if _feels_a_pull(values, facts, algorithm, several_steps):
        work = work.replace(proximal=values.proximal)
    if "top_share" in algorithm.defaults:
        work = work.replace(top_share=values.top_share)
    can_correct = several_steps if values.peek("correct") == "steps" else weighs
    correct = values.correct if can_correct and exact else "none"
    name = SCRIPT if facts.parts.algorithm else values.algorithm
    return Training(
        first_arrays=network.first_weights,
        algorithm=algorithm,
        name=None if runs_on_any_phone(algorithm) else name,
        network=None if facts.parts.network or facts.has_lstm(values) else values.network,
        frozen=network.frozen,
        extras=without(network.frozen, extra_shapes(algorithm, network.shapes)),
        work=work,
        encoding=Encoding(values.wire_precision),
        uniform=weighs and values.weighting == "uniform",
        correct_steps=correct in ("steps", "both"),
        correct_rates=correct in ("rates", "both"),
        weight_decay=values.weight_decay,
        averaging=values.averaging,
        full_step_chars=(values.full_step_chars or 0) if exact else 0,
        suspects=suspects(values, facts),
    )


def local_work(values: Folded, facts: Facts) -> LocalWork:
    """Gather what a phone is asked to do."""
    max_examples = None if values.max_examples == "all" else values.max_examples
    # Timed work fills its time, so there the epochs only choose a simulation's usual deadline.
    counts_epochs = values.close != "timed" or (facts.simulated and not values.given.deadline)
    return LocalWork(
        learning_rate=values.client_lr,
        epochs=values.epochs if counts_epochs else 1,
        batch_size=None if values.batch_size == "all" else values.batch_size,
        window=values.window,
        packed=values.examples == "windows",
        max_examples=max_examples,
        max_scored=max_examples and max(200, max_examples * values.window // 8),
        clip=values.gradient_clip or None,
        seconds=TIMED_SHARE * (values.deadline or FLEXIBLE_DEADLINE) if values.close == "timed" else None,
    )


def network_for(values: Folded, facts: Facts) -> ModelSpec:
    """Find a script's network, import one by its name, or describe the built-in one."""
    if not facts.has_lstm(values):
        return facts.parts.network or network_named(values.network)
    architecture = Architecture(values.embedding, values.hidden, values.layers)
    if architecture.size > limits.MODEL_WEIGHTS:
        raise InputError(
            f"This network has {architecture.size:,} weights, and phones take {limits.MODEL_WEIGHTS:,} at most. "
            f"Lower {named('hidden')}, {named('layers')} or {named('embedding')}."
        )
    if is_trained(values.init):
        return LstmSpec(architecture)
    return LstmSpec(architecture, values.forget_bias, values.init_gain)


def extra_shapes(algorithm: Algorithm, shapes: Shapes) -> Shapes:
    given = algorithm.extra_shapes(dict(shapes)) if algorithm.extra_shapes else {}
    return checked_shapes("extra_shapes", given, beside=shapes)


def suspects(values: Folded, facts: Facts) -> str:
    """Name the likely cause, should training diverge."""
    if values.peek("faulty_rate"):
        return (
            f"The likely cause is the faulty phones: try {named('defence', 'clip')} or another {named('aggregator')}."
        )
    causes = [f"too high a {named('client_lr')} or {named('server_lr')}"]
    if values.given.is_private:
        causes.append("too much noise")
    if not facts.simulated:
        causes.append("a faulty phone")
    return f"The likely cause is {', or '.join(causes)}."


def _takes_several_steps(work: LocalWork) -> bool:
    one_batch = not work.batch_size or bool(work.max_examples and work.max_examples <= work.batch_size)
    return work.epochs > 1 or bool(work.seconds) or not one_batch


def _feels_a_pull(values: Folded, facts: Facts, algorithm: Algorithm, several_steps: bool) -> bool:
    """Tell whether `proximal` can act. SGD's first step starts at the model, and what own code reads is unknown."""
    if trains_by_plain_sgd(algorithm):
        return several_steps
    return "proximal" in algorithm.defaults or bool(facts.parts.algorithm) or values.algorithm not in ALGORITHMS
