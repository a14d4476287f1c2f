"""The functions for scripts and notebooks: one federation with any of its parts replaced, a sweep, and the texts."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fedkeys.algorithms.interface import Aggregate, Algorithm, Loss, Selection, ServerStep, VaryWork, Weighting
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.parts import KEYWORDS, Messages, NextSession, Parts, Texts
from fedkeys.device_sim.fleet.fleet import phone_name
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.errors import InputError
from fedkeys.recording.measures import Measure
from fedkeys.recording.observer import Callbacks
from fedkeys.recording.summary import Summary
from fedkeys.setup import facts
from fedkeys.setup.tasks import run_to_end
from fedkeys.simulation.run import run_federation
from fedkeys.sweeps.grid import variations
from fedkeys.sweeps.lanes import PlannedRun
from fedkeys.sweeps.sweep import run_sweep
from fedkeys.tasks import TRAINING
from fedkeys.tasks.interface import Task
from fedkeys.view.formats import printable
from fedkeys.view.progress_bar import progress_bar

if TYPE_CHECKING:
    from torch import nn


def simulate(
    config: Config | None = None,
    *,
    task: Task | None = None,
    algorithm: Algorithm | None = None,
    loss: Loss | None = None,
    selection: Selection | None = None,
    local_work: VaryWork | None = None,
    weighting: Weighting | None = None,
    aggregate: Aggregate | None = None,
    server_step: ServerStep | None = None,
    server_lr: Callable[[int], float] | None = None,
    network: "Callable[[], nn.Module] | None" = None,
    texts: Texts | None = None,
    availability: NextSession | None = None,
    hardware: Callable[[int], Hardware] | None = None,
    on_round: Callable[[RoundRecord], object] | None = None,
    stop_when: Callable[[RoundRecord], bool] | None = None,
    measure: Measure | None = None,
    progress: bool = False,
) -> Summary:
    """Run a federation, write its folder, and return its summary.

    task is a counting Task, which the rounds carry in place of training.
    algorithm is a whole Algorithm: the phone's update, what travels, and any of the server's parts below.
    loss(logits, targets) gives the mean loss that phones take gradients of, in torch.
    selection(candidates, count, rng) gives the candidates to invite.
    local_work(round, work) gives what they are asked for, as in work.replace(epochs=2). Rounds count from 1.
    weighting(contribution) gives a report's weight in the average.
    aggregate(updates) gives the round's change, as a dictionary of arrays. The updates come sorted by phone.
    server_step(change, memory, step) gives the direction to move the model in, and its new memory.
    It may take `reports` and `phones` too.
    server_lr(round) gives what that direction is multiplied by.
    network() makes a torch module with a state_size, and a forward(tokens, state) that gives (logits, next_state).
    texts holds each phone's messages, oldest first.
    availability(phone, after) gives the (start, end) of the first session that ends after that second, or None.
    hardware(phone) gives its Hardware.
    on_round(record) is told of every round, and stop_when(record) may end the run there.
    measure(model) gets each round's Snapshot, and gives a dictionary of numbers for its record, or None.
    progress shows a bar.
    """
    keywords = {name: part for name, part in locals().items() if name not in ("config", "progress")}
    run = _planned("simulate", config, keywords)
    with _bar("Rounds", progress) as show:
        observer = replace(run.callbacks, on_progress=show)
        summary = run_to_end(run_federation(run.config, observer, run.parts, stop_when=run.stop_when))
    if summary["stopped"] == "interrupted":
        raise KeyboardInterrupt
    return summary


def sweep(
    config: Config | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    progress: bool = False,
    **parts: Any,
) -> list[dict[str, Any]]:
    """Run every combination of the values in `vary` with so many seeds, and return a row for each run.

    The runs and sweep.csv go into `config.out`. Called again, it does only what is missing.
    Any other keyword is one of simulate's, and holds for every run.
    """
    if not isinstance(vary, Mapping | None):
        raise InputError(f"vary takes a dictionary such as {{'cohort': [5, 10]}}, not a {type(vary).__name__}.")
    common = _planned("sweep", config, parts)
    wanted = variations(common.config, vary or {}, seeds)

    def note(text: str) -> None:
        if progress:
            print(f"{printable(text):<72}", file=sys.stderr)  # wide enough to cover a notebook's bar

    with _bar(f"{len(wanted)} runs", progress) as show:
        given = parts | {"texts": common.parts.texts, "on_round": None}  # which only watches
        script = {name: part for name, part in given.items() if part is not None}
        result = run_to_end(run_sweep(common, wanted, show, note, script))
    if result.errors:
        first = result.errors[0]
        warnings.warn(f"{len(result.errors)} of the {len(wanted)} runs failed. The first: {first}", stacklevel=3)
    return result.rows


def load_texts(config: Config | None = None) -> dict[str, Messages]:
    """Read the messages that each phone has in a run with these settings, by the phone's name."""
    config = _checked_config("load_texts", config)
    texts = [
        Messages([each.decode() for each in text.training], [each.decode() for each in text.held_out])
        for text in facts.Texts(config).of_phones()
    ]
    return {phone_name(number): texts[number % len(texts)] for number in range(config.devices or len(texts))}


def _planned(function: str, config: Config | None, keywords: Mapping[str, Any]) -> PlannedRun:
    """Check a script's parts, and sort them into what replaces and what only watches."""
    config, watching = _checked_config(function, config), ("on_round", "stop_when", "measure")
    if unknown := sorted(keywords.keys() - {*KEYWORDS, *watching}):
        raise InputError(f"{function} has no keyword {unknown[0]}. Settings go in the Config.")
    for name in watching:
        if not (keywords.get(name) is None or callable(keywords[name])):
            raise InputError(f"{name} takes a function, not {keywords[name]!r}.")
    on_round, stop_when, measure = map(keywords.get, watching)
    parts = Parts.of(**{name: keywords.get(name) for name in KEYWORDS})
    if measure and (parts.task or config.task not in (None, TRAINING)):
        raise InputError("measure is for training, and would have no effect on a count. Leave it out.")
    return PlannedRun(config, parts, Callbacks(on_round=on_round, measure=measure), stop_when)


def _checked_config(function: str, config: object) -> Config:
    if not isinstance(config, Config | None):
        raise InputError(f"{function} takes a fedkeys.Config, not a {type(config).__name__}.")
    return config or Config()


def _bar(label: str, wanted: bool) -> AbstractContextManager[Callable[[float], None]]:
    return progress_bar(label) if wanted else nullcontext(lambda _: None)
