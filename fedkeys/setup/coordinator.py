"""From the settings to a coordinator: a new one, or one that goes on from a checkpoint."""

import secrets
import time
from collections.abc import Callable
from functools import partial

from fedkeys.config.settings import Settings
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.privacy.noise import KEY_BYTES
from fedkeys.coordinator.state import Checkpoint, CoordinatorState
from fedkeys.errors import InputError, named
from fedkeys.models.public_start import starting_weights
from fedkeys.models.seeds import generator
from fedkeys.models.weights import load_weights, shapes_of


def build_coordinator(settings: Settings, saved: Checkpoint | None, stored_key: Callable[[], bytes]) -> Coordinator:
    """Build a run's coordinator. `stored_key` gives the key to its noise, unless that is to be repeatable."""
    plan, network, init = settings.plan, settings.network, settings.run.init
    if saved:
        _check_resumable(saved, settings)
        state = saved.coordinator
        state.restart(time.time_ns() // 1_000_000, same_clock=settings.run.simulated)
    else:
        earlier = load_weights(file, network.shapes) if (file := starting_weights(init)) else None
        state = CoordinatorState(instance=secrets.token_hex(8), weights=earlier or network.first_weights(plan.seed))
    repeatable = plan.noise and plan.noise.repeatable
    key = partial(generator(plan.seed, "noise").bytes, KEY_BYTES) if repeatable else stored_key
    return Coordinator(settings.broker.run_id or secrets.token_hex(4), plan, state, key)


def _check_resumable(checkpoint: Checkpoint, settings: Settings) -> None:
    run, rounds, state = settings.run, settings.plan.rounds, checkpoint.coordinator
    if run.simulated != (checkpoint.world is not None):
        maker = "coordinator" if run.simulated else "run"
        raise InputError(f"This folder was made by `fedkeys {maker}`. Resume it with that command.")
    if differing := sorted(set(run.replaced) ^ set(checkpoint.replaced)):
        raise InputError(f"A resume must replace the same parts as its run did, and differs in {', '.join(differing)}.")
    if rounds < state.rounds:
        raise InputError(f"{named('rounds')} is {rounds}, but the run has done {state.rounds} already.")
    if list(shapes_of(state.weights).items()) != list(settings.network.shapes.items()):
        raise InputError("A resume must have the network that its run had, and this one's tensors differ.")
