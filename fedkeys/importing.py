"""Import a researcher's own code by `module:name`. Only a command line or a script may name it, never a file."""

import os
import re
import sys
from collections.abc import Iterable
from importlib import import_module

from fedkeys.errors import InputError, named

# `__main__` would be another module in every worker.
IMPORT_NAME = r"(?=.{3,200}\Z)(?!__main__:)[A-Za-z_]\w*(\.\w+)*:[A-Za-z_]\w*"


class Recorded(str):
    """A `module:name` that was read from a file. It says what a run used, and is never imported."""

    __slots__ = ()


def is_import_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(IMPORT_NAME, name) is not None


def import_folders() -> tuple[str, ...]:
    """List where this process looks for modules, and then the current folder."""
    return tuple(dict.fromkeys(map(os.path.abspath, [*sys.path, "."])))


def refuse_recorded(setting: str, name: object) -> None:
    if isinstance(name, Recorded):
        raise InputError(
            f"These settings name the {setting} {name}, and fedkeys imports nothing that a file names. "
            f"If you trust that code, give {named(setting, str(name), anew=True)} yourself."
        )


def imported(setting: str, name: str, folders: Iterable[str] | None = None) -> object:
    """Import what a setting names. The `folders` are searched last, so nothing in them hides an installed package."""
    refuse_recorded(setting, name)
    sys.path += [folder for folder in folders or import_folders() if folder not in sys.path]
    module_name, _, attribute = name.partition(":")
    if module_name.endswith(".py"):
        raise InputError(f"{named(setting, name)}: name the module without its .py.")
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):  # the module is there, and lacks another
            raise InputError(f"{named(setting, name)}: {module_name} can't be imported. {error}.") from error
        raise InputError(
            f"{named(setting, name)}: there is no module {module_name}, in the current folder or installed."
        ) from None
    if not hasattr(module, attribute):
        raise InputError(f"{named(setting, name)}: {module.__file__ or module_name} defines no {attribute}.")
    return getattr(module, attribute)
