"""Begin a run or resume one: its folder, its stored settings and its checkpoint."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fedkeys.config import Config
from fedkeys.config.checks import check_broker
from fedkeys.config.defaults import Values, with_defaults
from fedkeys.config.file import config_toml, parse_config, read_config
from fedkeys.config.options import SETTINGS, in_groups
from fedkeys.config.settings import Settings
from fedkeys.device_sim.training.engine import INTEGERS
from fedkeys.errors import InputError, flag
from fedkeys.recording.folder import RunFolder, check_format
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import CONFIG, newest_run
from fedkeys.recording.recorder import Recorder
from fedkeys.setup.coordinator import build_coordinator

_MAY_CHANGE = {
    *("out", "resume", "rounds", "target_accuracy", "eval_every", "broker", "run_id", "workers", "kernel", "language"),
    *in_groups("Login"),
}
# These say where the text and the first model lie, and files move. The checkpoint has the model, and checks the text.
_MAY_BE_EDITED = {*_MAY_CHANGE, "corpus", "person_column", "text_column", "encoding", "init"}
_CHANGE_THE_RESULT = ("rounds", "kernel")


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
    coordinator = build_coordinator(settings, saved, key)
    if saved and saved.config:  # the first release's checkpoints have none
        _check_unedited(folder.path / CONFIG, saved.config, settings.stored, observer.note)
    recorder = Recorder(folder, settings, coordinator, observer, saved.best if saved else None)
    return recorder, saved.world if saved else None


def _resumed(stored: Config, asked: Config) -> Config:
    was, given = with_defaults(stored).given(), asked.given()
    if given.get("train_precision") == "auto":
        del given["train_precision"]
    if changes := _changes(was, given, (name for name in given if name not in _MAY_CHANGE)):
        raise InputError(f"A resumed run can't change {changes}.")
    return replace(stored, **given)


def _check_unedited(path: Path, checkpointed: str, config: Config, note: Callable[[str], None]) -> None:
    """Hold the settings of a resumed run to those in its checkpoint."""
    texts = (checkpointed, config_toml(config).decode())
    was, now = (with_defaults(parse_config(path, text)).given() for text in texts)
    if Path(was.get("availability", "")).name == Path(now.get("availability", "")).name:  # a trace may have moved
        was["availability"] = now.get("availability")
    if was["train_precision"] in INTEGERS and now["kernel"] == "torch":
        was["train_precision"] = now["train_precision"]
    if changes := _changes(was, now, (name for name in SETTINGS if name not in _MAY_BE_EDITED)):
        raise InputError(
            f"{path} has been edited, and a resumed run can't change {changes}. Undo that, or begin a new run."
        )
    if changes := _changes(was, now, _CHANGE_THE_RESULT):
        note(f"The run goes on with a change to {changes}.")


def _changes(was: Values, now: Values, names: Iterable[str]) -> str:
    """Describe those of the named settings that differ."""
    changed = (name for name in names if was.get(name) != now.get(name))
    return ", ".join(
        f"{flag(name)} (was {was.get(name, 'not set')}, now {now.get(name, 'not set')})" for name in changed
    )
