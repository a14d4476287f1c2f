"""A federated keyboard. The names in `__all__` are the public ones, and the modules beneath are not.

They load on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedkeys.api import simulate
    from fedkeys.broker.protocol.progress import RoundRecord
    from fedkeys.broker.protocol.work import LocalWork
    from fedkeys.config import Config
    from fedkeys.coordinator.algorithm.average import Contribution
    from fedkeys.coordinator.algorithm.selection import Candidate
    from fedkeys.device_sim.fleet.hardware import Hardware
    from fedkeys.device_sim.keyboard import Keyboard
    from fedkeys.errors import InputError, RunError
    from fedkeys.models.symbols import SYMBOLS
    from fedkeys.recording.recorder import Summary

    __version__: str

__all__ = [
    "SYMBOLS",
    "Candidate",
    "Config",
    "Contribution",
    "Hardware",
    "InputError",
    "Keyboard",
    "LocalWork",
    "RoundRecord",
    "RunError",
    "Summary",
    "simulate",
]
_HOMES = {
    "SYMBOLS": "models.symbols",
    "Candidate": "coordinator.algorithm.selection",
    "Config": "config",
    "Contribution": "coordinator.algorithm.average",
    "Hardware": "device_sim.fleet.hardware",
    "InputError": "errors",
    "Keyboard": "device_sim.keyboard",
    "LocalWork": "broker.protocol.work",
    "RoundRecord": "broker.protocol.progress",
    "RunError": "errors",
    "Summary": "recording.recorder",
    "simulate": "api",
}


def _load(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fedkeys")
    if name not in _HOMES:
        raise AttributeError(f"module 'fedkeys' has no attribute {name!r}")
    return getattr(import_module(f"fedkeys.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # or a type checker would let any misspelt name pass
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
