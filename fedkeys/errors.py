"""Failures that deserve one plain message instead of a traceback, and how a message names a setting."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# In the environment, so that a command's workers and a sweep's processes speak as it does.
_ON_THE_COMMAND_LINE = "FEDKEYS_NAMES_FLAGS"


class InputError(ValueError):
    """Something the user gave is wrong. Commands exit with 2."""


class RunError(RuntimeError):
    """The input was fine, but the work could not go on. Commands exit with 1."""


class Diverged(RunError):
    """Training can't go on with these settings, so resuming won't help."""


class NothingAveraged(RunError):
    """The rounds are over, and no report counted in any."""


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def name_flags(in_files: Mapping[str, str]) -> None:
    """Have messages name flags from now on, and not Python's keywords. Some settings were given `in_files` instead."""
    os.environ[_ON_THE_COMMAND_LINE] = json.dumps(in_files)


def named(setting: str, value: object = None, *, anew: bool = False) -> str:
    """Spell a setting as its user would write it: `--close all` in a command, and `close="all"` in Python.

    One that a file gave is spelled as there, unless it must be given `anew`.
    """
    if in_files := os.environ.get(_ON_THE_COMMAND_LINE):
        file = json.loads(in_files).get(setting)
        if file and not anew:
            return f"{setting} (in {file})" if value is None else f"{setting} = {json.dumps(value)} (in {file})"
        return flag(setting) if value is None or value is True else f"{flag(setting)} {value}"
    if value is None:
        return setting
    return f'{setting}="{value}"' if isinstance(value, str) else f"{setting}={value}"


@contextmanager
def trying_to(action: str, kind: type[Exception] = InputError, advice: str = "") -> Iterator[None]:
    """Turn an OSError into one plain message, which names the action that failed and the cause."""
    try:
        yield
    except OSError as error:
        raise kind(f"Can't {action}: {error.strerror or error}. {advice}".rstrip()) from error
