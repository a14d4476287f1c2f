"""What rounds can carry besides training: the phones each send some numbers, and the server works on their sum."""

from collections.abc import Iterable

from fedkeys.errors import InputError, named
from fedkeys.importing import imported
from fedkeys.tasks.interface import Task

TRAINING, DISCOVER = "training", "discover"


def task_named(name: str, folders: Iterable[str] | None = None) -> Task:
    """Import the built-in task, or another by its `module:name`."""
    found = imported("task", "fedkeys.tasks.discovery:TASK" if name == DISCOVER else name, folders)
    if not isinstance(found, Task):
        raise InputError(f"{named('task', name)} must name a fedkeys.Task, not a {type(found).__name__}.")
    return found
