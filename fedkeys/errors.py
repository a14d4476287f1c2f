"""Failures that deserve one plain message instead of a traceback."""


class InputError(ValueError):
    """Something the user gave is wrong. Commands exit with 2."""


class RunError(RuntimeError):
    """The input was fine, but the work could not go on. Commands exit with 1."""


class Diverged(RunError):
    """Training can't go on with these settings, so resuming won't help."""
