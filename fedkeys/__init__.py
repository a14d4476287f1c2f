"""A federated keyboard. The names in `__all__` are the public ones, and the modules beneath are not.

They load on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedkeys.algorithms.interface import Algorithm as Algorithm
    from fedkeys.algorithms.interface import Candidate as Candidate
    from fedkeys.algorithms.interface import Contribution as Contribution
    from fedkeys.algorithms.interface import LocalResult as LocalResult
    from fedkeys.algorithms.interface import LocalTask as LocalTask
    from fedkeys.algorithms.interface import RoundResult as RoundResult
    from fedkeys.algorithms.interface import Update as Update
    from fedkeys.api import load_texts as load_texts
    from fedkeys.api import simulate as simulate
    from fedkeys.api import sweep as sweep
    from fedkeys.broker.protocol.progress import RoundRecord as RoundRecord
    from fedkeys.broker.protocol.work import LocalWork as LocalWork
    from fedkeys.config import Config as Config
    from fedkeys.config.parts import Messages as Messages
    from fedkeys.device_sim.fleet.hardware import Hardware as Hardware
    from fedkeys.errors import InputError as InputError
    from fedkeys.errors import RunError as RunError
    from fedkeys.keyboard import Keyboard as Keyboard
    from fedkeys.models.symbols import SYMBOLS as SYMBOLS
    from fedkeys.recording.measures import Snapshot as Snapshot
    from fedkeys.recording.summary import Summary as Summary
    from fedkeys.tasks.interface import Task as Task

    __version__: str

_HOMES = {
    "SYMBOLS": "models.symbols",
    "Algorithm": "algorithms.interface",
    "Candidate": "algorithms.interface",
    "Config": "config",
    "Contribution": "algorithms.interface",
    "Hardware": "device_sim.fleet.hardware",
    "InputError": "errors",
    "Keyboard": "keyboard",
    "LocalResult": "algorithms.interface",
    "LocalTask": "algorithms.interface",
    "LocalWork": "broker.protocol.work",
    "Messages": "config.parts",
    "RoundRecord": "broker.protocol.progress",
    "RoundResult": "algorithms.interface",
    "RunError": "errors",
    "Snapshot": "recording.measures",
    "Summary": "recording.summary",
    "Task": "tasks.interface",
    "Update": "algorithms.interface",
    "load_texts": "api",
    "simulate": "api",
    "sweep": "api",
}
__all__ = list(_HOMES)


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
