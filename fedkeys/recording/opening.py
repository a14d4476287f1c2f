"""Open the folder that the settings ask for: a new one, or an old one with its own settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.config.settings import flag, in_groups
from fedkeys.errors import InputError
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.origin import check_format
from fedkeys.recording.paths import CONFIG, newest_run

_MAY_CHANGE = {
    *("out", "resume", "rounds", "target_accuracy", "eval_every", "broker", "run_id", "workers", "kernel", "language"),
    *in_groups("Login"),
}


@contextmanager
def open_run(config: Config, note: Callable[[str], None]) -> Iterator[tuple[RunFolder, Config]]:
    out = Path(config.out) if config.out else None
    if not config.resume:
        with RunFolder.create(out) as folder:
            folder.write_config(config)  # at once, so that even a run killed while it starts can be resumed
            yield folder, config
        return
    with RunFolder.reopen(out or newest_run(holding=CONFIG)) as folder:
        check_format(folder.path)
        resumed = _resumed(read_config(folder.path / CONFIG), config)
        note(f"Resuming {folder.path}.")
        yield folder, resumed


def _resumed(stored: Config, asked: Config) -> Config:
    was, given = with_defaults(stored).given(), asked.given()
    if given.get("train_precision") == "auto":
        del given["train_precision"]
    changed = [name for name, value in given.items() if name not in _MAY_CHANGE and value != was.get(name)]
    if changed:
        details = ", ".join(f"{flag(name)} (was {was.get(name, 'not set')}, now {given[name]})" for name in changed)
        raise InputError(f"A resumed run can't change {details}.")
    return replace(stored, **given)
