"""Failures that deserve one plain message instead of a traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Explained(Exception):
    """A failure whose message names settings by their flags, or in Python by their keywords."""

    _with_flags: str | None = None

    @property
    def with_flags(self) -> str:
        """The message for the command line."""
        return self._with_flags or str(self)

    def reword(self, for_python: Callable[[str], str]) -> None:
        self._with_flags = self.with_flags
        self.args = (for_python(self._with_flags),)


class InputError(Explained, ValueError):
    """Something the user gave is wrong. Commands exit with 2."""


class RunError(Explained, RuntimeError):
    """The input was fine, but the work could not go on. Commands exit with 1."""


class Diverged(RunError):
    """Training can't go on with these settings, so resuming won't help."""


@contextmanager
def trying_to(action: str, kind: type[Exception] = InputError, advice: str = "") -> Iterator[None]:
    """Turn an OSError into one plain message, which names the action that failed and the cause."""
    try:
        yield
    except OSError as error:
        raise kind(f"Can't {action}: {error.strerror or error}. {advice}".rstrip()) from error
