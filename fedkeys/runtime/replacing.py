"""What a replaced part means for the settings that described the built-in one."""

from collections.abc import Collection
from dataclasses import replace

from fedkeys.config import Config
from fedkeys.config.settings import in_groups
from fedkeys.models.errors import InputError
from fedkeys.runtime.starting import shaped_like_init

_LSTM = in_groups("Network")


def suited_to_parts(given: Config, replaced: Collection[str]) -> Config:
    if "server_step" in replaced:  # the rate and the decay that suit Muon would all but stop another step
        given = replace(given, server_optimizer=given.server_optimizer or "sgd")
    if "network" not in replaced:
        return shaped_like_init(given)
    if unused := [name for name in _LSTM if getattr(given, name) is not None]:
        raise InputError(f"{unused[0]} describes the built-in LSTM, so it can't go with a network of your own.")
    if given.kernel == "native" or isinstance(given.workers, str):
        raise InputError("A network of your own trains with torch in this process, not with the native kernel or Ray.")
    return replace(given, kernel="torch")


def without_unused(config: Config, replaced: Collection[str]) -> Config:
    """So that `config.toml` doesn't describe a network that never ran."""
    return replace(config, **dict.fromkeys(_LSTM)) if "network" in replaced else config
