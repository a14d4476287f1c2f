"""Begin a run or resume one: its folder, its stored settings and its checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fedkeys.config import Config
from fedkeys.config.checks import check_broker
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import read_config
from fedkeys.config.options import flag, in_groups
from fedkeys.config.settings import Settings
from fedkeys.errors import InputError
from fedkeys.recording.folder import RunFolder, check_format
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import CONFIG, newest_run
from fedkeys.recording.recorder import Recorder
from fedkeys.setup.coordinator import build_coordinator

_MAY_CHANGE = {
    *("out", "resume", "rounds", "target_accuracy", "eval_every", "broker", "run_id", "workers", "kernel", "language"),
    *in_groups("Login"),
}


@contextmanager
def open_run(config: Config, note: Callable[[str], None]) -> Iterator[tuple[RunFolder, Config]]:
    """Lock a new folder or an old one, and give it with the settings that hold there."""
    check_broker(config)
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


def begin_or_resume(folder: RunFolder, settings: Settings, observer: Observer) -> tuple[Recorder, bytes | None]:
    """Give a coordinator inside its recorder, and a simulation's stored world, from the newest checkpoint if any."""
    saved = folder.newest_checkpoint(observer.note, fall_back=not settings.plan.noise) if settings.run.resume else None
    key = partial(folder.noise_key, new=not (saved and saved.coordinator.rounds))
    recorder = Recorder(
        folder, settings, build_coordinator(settings, saved, key), observer, saved.best if saved else None
    )
    return recorder, saved.world if saved else None


def _resumed(stored: Config, asked: Config) -> Config:
    was, given = with_defaults(stored).given(), asked.given()
    if given.get("train_precision") == "auto":
        del given["train_precision"]
    changed = [name for name, value in given.items() if name not in _MAY_CHANGE and value != was.get(name)]
    if changed:
        details = ", ".join(f"{flag(name)} (was {was.get(name, 'not set')}, now {given[name]})" for name in changed)
        raise InputError(f"A resumed run can't change {details}.")
    return replace(stored, **given)
