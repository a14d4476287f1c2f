"""Begin a run or resume one: its folder, its stored settings, its checkpoint and its coordinator."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from fedkeys.aggregators.privacy.ledger import KEY_BYTES, Ledger
from fedkeys.config import Config
from fedkeys.config.defaults import fold, with_defaults
from fedkeys.config.facts import Facts
from fedkeys.config.file import config_toml, parse_config, read_config
from fedkeys.config.options import SETTINGS, in_groups
from fedkeys.config.settings import Settings
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.state import Checkpoint, CoordinatorState
from fedkeys.device_sim.training.engine import INTEGERS
from fedkeys.errors import InputError, named
from fedkeys.models.public_start import Start, starting_weights
from fedkeys.models.seeds import generator
from fedkeys.models.weights import filled_from, shapes_of
from fedkeys.recording.folder import RunFolder, check_format
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import CONFIG, newest_run
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.secrets import open_ledger
from fedkeys.recording.sources import sources_of
from fedkeys.recording.summary import finish_ending
from fedkeys.setup.brokers import check_broker

_MAY_CHANGE = {
    *("out", "resume", "rounds", "target_accuracy", "eval_every", "broker", "run_id", "workers", "kernel", "language"),
    *in_groups("Login"),
}
# These say where the text and the first model lie, and files move. The checkpoint has the model, and checks the text.
_MAY_BE_EDITED = {*_MAY_CHANGE, "corpus", "person_column", "text_column", "encoding", "init"}
_CHANGE_THE_RESULT = ("rounds", "kernel")


@contextmanager
def open_run(config: Config, facts: Facts, note: Callable[[str], None]) -> Iterator[tuple[RunFolder, Config]]:
    """Lock a new folder or an old one, and give it with the settings that hold there."""
    check_broker(config.broker)  # before the settings are stored, since a URL with a password in it must never be
    out = Path(config.out) if config.out else None
    with RunFolder.reopen(out or newest_run(holding=CONFIG)) if config.resume else RunFolder.create(out) as folder:
        if config.resume:
            check_format(folder.path)
            config = _resumed(read_config(folder.path / CONFIG), config, facts)
            finish_ending(folder)
            note(f"Resuming {folder.path}.")
        is_public = facts.has_built_in_corpus(fold(config, facts)) and config.init in (None, *Start)
        if not is_public:
            folder.keep_to_its_owner()
        if not config.resume:
            folder.write(CONFIG, config_toml(config))  # at once, so that a run killed while it starts can be resumed
        yield folder, config


def begin_or_resume(
    folder: RunFolder, settings: Settings, observer: Observer, check: Callable[[Checkpoint], None] = lambda _: None
) -> Recorder:
    """Give a coordinator inside its recorder, from the newest checkpoint that is whole and passes the `check`."""
    for note in settings.notes:
        observer.note(note)
    saved = folder.newest_checkpoint(observer.note, check) if settings.stored.resume else None
    if saved:
        _check_same_kind(saved, settings)
        _check_unedited(folder.path / CONFIG, saved.config, settings, observer.note)
        _check_fits(saved.coordinator, settings)
        saved.coordinator.restart(time.time_ns() // 1_000_000, same_clock=bool(settings.fleet))
    plan, state = settings.plan, saved.coordinator if saved else _first_state(settings, observer)
    if state.sources is None:
        state.sources = sources_of(settings.stored.init)
    coordinator = Coordinator(settings.broker.run_id or secrets.token_hex(4), plan, state)
    if (noise := plan.aggregator.noise) and not coordinator.finished:
        seeded_key = generator(plan.seed, "noise").bytes(KEY_BYTES)
        noise.ledger = Ledger.new(seeded_key) if noise.asked.repeatable else open_ledger(folder, state)
    return Recorder(folder, settings, coordinator, observer, saved)


def _first_state(settings: Settings, observer: Observer) -> CoordinatorState:
    weights = settings.plan.task.first_arrays(settings.plan.seed)
    if settings.model and (file := starting_weights(settings.model.init)):
        weights = filled_from(file, weights, observer.warn)
    return CoordinatorState(instance=secrets.token_hex(8), weights=weights)


def _check_same_kind(checkpoint: Checkpoint, settings: Settings) -> None:
    if bool(settings.fleet) != (checkpoint.world is not None):
        maker = "coordinator" if settings.fleet else "run"
        raise InputError(f"This folder was made by `fedkeys {maker}`. Resume it with that command.")
    if differing := sorted(set(settings.replaced) ^ set(checkpoint.replaced)):
        raise InputError(f"A resume must replace the same parts as its run did, and differs in {', '.join(differing)}.")


def _check_fits(state: CoordinatorState, settings: Settings) -> None:
    rounds = settings.plan.rounds
    if rounds < state.rounds:
        raise InputError(f"{named('rounds')} is {rounds}, but the run has done {state.rounds} already.")
    if settings.model and list(shapes_of(state.weights).items()) != list(settings.model.network.shapes.items()):
        raise InputError("A resume must have the network that its run had, and this one's tensors differ.")


def _resumed(stored: Config, asked: Config, facts: Facts) -> Config:
    was = with_defaults(stored, simulated=facts.simulated)
    if asked.train_precision == "auto":
        asked = replace(asked, train_precision=None)
    if changes := _changes(was, asked, (name for name in asked.given() if name not in _MAY_CHANGE)):
        raise InputError(f"A resumed run can't change {changes}.")
    return replace(stored, **asked.given())


def _check_unedited(path: Path, checkpointed: str | None, settings: Settings, note: Callable[[str], None]) -> None:
    """Hold the settings of a resumed run to those in its checkpoint. Format 1 has none there."""
    if not checkpointed:
        return
    texts = (checkpointed, config_toml(settings.stored).decode())
    was, now = (with_defaults(parse_config(path, text), simulated=bool(settings.fleet)) for text in texts)
    if Path(was.availability or "").name == Path(now.availability or "").name:  # a trace may have moved
        was = replace(was, availability=now.availability)
    if was.train_precision in INTEGERS and now.kernel == "torch":
        was = replace(was, train_precision=now.train_precision)
    if changes := _changes(was, now, (name for name in SETTINGS if name in settings.read - _MAY_BE_EDITED)):
        raise InputError(
            f"{path} has been edited, and a resumed run can't change {changes}. Undo that, or begin a new run."
        )
    if changes := _changes(was, now, _CHANGE_THE_RESULT):
        note(f"The run goes on with a change to {changes}.")


def _changes(was: Config, now: Config, names: Iterable[str]) -> str:
    """Describe those of the named settings that differ."""
    old, new = was.given(), now.given()
    changed = (name for name in names if old.get(name) != new.get(name))
    return ", ".join(
        f"{named(name)} (was {old.get(name, 'not set')}, now {new.get(name, 'not set')})" for name in changed
    )
