"""What rounds can carry besides training: the phones each send some numbers, and the server works on their sum."""

from collections.abc import Iterable

from fedkeys.errors import InputError, named
from fedkeys.importing import imported
from fedkeys.tasks.interface import Task

TRAINING = "training"


def task_named(name: str, folders: Iterable[str] | None = None) -> Task:
    """Import a task by its `module:name`."""
    found = imported("task", name, folders)
    if not isinstance(found, Task):
        raise InputError(f"{named('task', name)} must name a fedkeys.Task, not a {type(found).__name__}.")
    return found
