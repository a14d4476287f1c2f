"""The algorithm and the network that a fleet's own command line named, and the lookup of those that a run names."""

import sys
import traceback
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Self

import msgspec

from fedkeys.algorithms import ALGORITHMS, algorithm_named
from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.device_sim.training.model_spec import ModelSpec
from fedkeys.errors import InputError, named
from fedkeys.importing import import_folders, imported, is_import_name
from fedkeys.tasks import DISCOVER, task_named
from fedkeys.tasks.interface import Task


class OwnCode(msgspec.Struct, frozen=True):
    """Tells a worker what it may import. A name in a message only ever chooses among these and the built-in ones."""

    algorithm: str | None = None
    network: str | None = None
    folders: tuple[str, ...] = ()
    """Where the fleet looks for modules."""
    task: str | None = None
    """An invitation names it as its algorithm."""

    @classmethod
    def named(cls, algorithm: str | None, network: str | None, task: str | None = None) -> Self:
        """Take what the settings name, and import it now, so that a mistake is named before any round."""
        folders = import_folders() if any(map(is_import_name, (algorithm, network, task))) else ()
        code = cls(algorithm, network if is_import_name(network) else None, folders, task)
        code.algorithm_for(task or algorithm)
        code.network_for(code.network)
        return code

    @property
    def names(self) -> list[str]:
        return [name for name in (self.algorithm, self.network, self.task) if name]

    @property
    def is_imported(self) -> bool:
        return any(map(is_import_name, self.names))

    def algorithm_for(self, name: str | None) -> Algorithm | Task:
        """Find an invitation's algorithm or task, or decline it."""
        if name == DISCOVER or (name and name == self.task):
            return task_named(name, self.folders)
        if name and name == self.algorithm:
            return algorithm_named(self.algorithm, self.folders)
        if name and name not in ALGORITHMS:
            raise ProtocolError(Refusal.WRONG_TYPE)
        return ALGORITHMS[name or "fedavg"]

    def network_for(self, name: str | None) -> ModelSpec | None:
        """Find a model's network, if it is the fleet's own."""
        return network_named(self.network, self.folders) if self.network and name == self.network else None

    def describe(self, error: Exception) -> str:
        """Say what went wrong in a worker, and at which line of the researcher's modules."""
        files = {getattr(sys.modules.get(name.partition(":")[0]), "__file__", None) for name in self.names}
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if each.filename in files), frames[-1])
        return f"{frame.filename}, line {frame.lineno}, in {frame.name}: {type(error).__name__}: {error}"


def network_named(name: str, folders: Iterable[str] | None = None) -> ModelSpec:
    """Import a network by its `module:name`, and check it."""
    build = imported("network", name, folders)
    if not callable(build):
        raise InputError(f"{named('network')} {name} must name a class or a function, not a {type(build).__name__}.")
    return _checked(build)


@lru_cache(maxsize=8)
def _checked(build: Callable[[], Any]) -> ModelSpec:
    from fedkeys.device_sim.training.own_model_spec import OwnModelSpec  # torch takes seconds to load

    return OwnModelSpec(build)
