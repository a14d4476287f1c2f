"""A private run's guarantee and the key to its noise, as its folder keeps them."""

from typing import Any

from fedkeys.config import Config
from fedkeys.config.settings import settled
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.privacy.accounting import Guarantee
from fedkeys.coordinator.privacy.noise import KEY_BYTES, PrivateAverage, new_key
from fedkeys.coordinator.privacy.participation import Limits, Participation
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.errors import InputError
from fedkeys.models.seeds import generator
from fedkeys.models.weights import shapes_of, size_of
from fedkeys.recording.folder import RunFolder

# Covers float32's error in a report's norm.
_CLIPPING_MARGIN = 1.0001


def private_average(config: Config, plan: Plan, state: CoordinatorState, folder: RunFolder) -> PrivateAverage | None:
    """Also enters the guarantee into `state`, whose checkpoints then hold a resume to it."""
    if not config.is_private:
        return None
    limits = Limits(plan.rounds, settled(config.dp_times), settled(config.dp_gap))
    if state.guarantee:
        state.guarantee = state.guarantee.extended(plan.rounds, config.dp_epsilon)
    elif config.dp_epsilon:
        state.guarantee = Guarantee.for_epsilon(config.dp_epsilon, settled(config.dp_delta), limits)
    else:
        state.guarantee = Guarantee.for_noise(settled(config.dp_noise), settled(config.dp_delta), limits)
    if state.rounds >= plan.rounds:
        return None
    state.participation = state.participation or Participation()
    return PrivateAverage(
        state.guarantee,
        state.participation,
        _key(config, state, folder),
        length=size_of(shapes_of(state.weights)),
        max_norm=_CLIPPING_MARGIN * settled(config.clip_norm),
        cohort=plan.wanted(0),
    )


def _key(config: Config, state: CoordinatorState, folder: RunFolder) -> bytes:
    if config.dp_repeatable:
        return generator(settled(config.seed), "noise").bytes(KEY_BYTES)
    if not state.rounds:
        folder.write_noise_key(new_key())
    if (key := folder.read_noise_key()) is None:
        raise InputError(f"The key to the noise of {folder.path} was deleted when the run ended, so it can't go on.")
    return key


def privacy_summary(config: Config, state: CoordinatorState) -> dict[str, Any] | None:
    if (guarantee := state.guarantee) is None:
        return None
    return {
        "epsilon": guarantee.epsilon(state.rounds),
        "delta": guarantee.delta,
        "noise_multiplier": guarantee.noise_multiplier,
        "clip_norm": config.clip_norm,
        "times": guarantee.limits.times,
        "gap": guarantee.limits.separation,
        "from_earlier_model": bool(config.init),
        "repeatable": bool(config.dp_repeatable),
    }
