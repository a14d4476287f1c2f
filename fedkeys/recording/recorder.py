"""A coordinator's books, under either clock: metrics, checkpoints, the model's files and the summary."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.config.file import FOLDER_FORMAT
from fedkeys.coordinator.checkpoint import Best, Checkpoint
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.training.model_spec import Blueprint
from fedkeys.errors import Diverged, InputError, RunError
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights, shapes_of, weights_sha256
from fedkeys.recording.fairness import accuracy_spread, participation, phone_rows
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import SUMMARY
from fedkeys.recording.privacy import privacy_summary, private_average
from fedkeys.setup.model import first_weights, lstm_for
from fedkeys.setup.privacy import with_limits

_HOPELESS_ROUNDS = 3
_DIVERGED = "Training turned the loss NaN or huge on some phones. The likely cause is too high a --client-lr."


class Summary(dict[str, Any]):
    """The contents of `summary.json`, as keys and as attributes."""

    folder: Path

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Ledger:
    def __init__(
        self,
        folder: RunFolder,
        config: Config,
        plan: Plan,
        observer: Observer,
        *,
        simulated: bool,
        blueprint: Blueprint | None = None,
        replaced: Iterable[str] = (),
    ) -> None:
        self.folder, self.config, self.observer = folder, with_limits(config, plan), observer
        self._simulated, self._blueprint = simulated, blueprint or lstm_for(config)
        self._replaced = sorted(replaced)
        checkpoint = folder.newest_checkpoint(observer.note, fall_back=not config.is_private) if config.resume else None
        if checkpoint:
            _check_resumable(checkpoint, plan, simulated, self._replaced)
            state = checkpoint.coordinator
            if list(shapes_of(state.weights).items()) != list(self._blueprint.shapes.items()):
                raise InputError("A resume must have the network that its run had, and this one's tensors differ.")
            # By the clock too: a life that died before its first checkpoint has used the next number already.
            state.epoch = max(state.epoch + 1, time.time_ns() // 1_000_000)
            if not simulated:
                state.in_flight = None  # real phones drop their work when the epoch changes
        else:
            state = CoordinatorState(instance=secrets.token_hex(8), weights=first_weights(config, self._blueprint))
        self.best = checkpoint.best if checkpoint else None
        self.world = checkpoint.world if checkpoint else None
        self.records = [replace(record, fleet="") for record in folder.read_records(state.rounds)]
        private = private_average(self.config, plan, state, folder)
        self.coordinator = Coordinator(config.run_id or secrets.token_hex(4), plan, state, private)
        self._started = time.monotonic() - (self.records[-1].wall_seconds if self.records else 0)
        self._warned_of_divergence = False

    def begin(self) -> None:
        """Only now that the broker has agreed does a resume change its folder."""
        self.folder.rewind(len(self.records))
        self.folder.write_config(self.config)

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def model(self) -> Weights:
        """The one that the folder holds."""
        return self.best.weights if self.best else self.coordinator.state.model

    def keyboard(self) -> bytes:
        return self._blueprint.export(self.model)

    def recent_cohort_accuracy(self, *newer: RoundRecord) -> float | None:
        """Over five rounds, since one cohort's score is noisy."""
        recent = (record.cohort_accuracy for record in [*self.records[-5:], *newer][-5:])
        scores = [score for score in recent if score is not None]
        return fmean(scores) if scores else None

    def enter(self, record: RoundRecord) -> None:
        record.wall_seconds = self.wall_seconds
        self.folder.append_record(record)
        self.records.append(replace(record, fleet=""))  # only the file needs that
        bits = record.bits_per_char
        if self.config.keep == "best" and bits is not None and (self.best is None or bits < self.best.bits_per_char):
            self.best = Best(record.round, bits, self.coordinator.state.model)
        (self.folder.path / SUMMARY).unlink(missing_ok=True)  # a resumed run has outgrown it
        self.observer.round_closed(record)
        self._watch_for_divergence(record)

    def save(self, world: bytes | None = None) -> None:
        checkpoint = Checkpoint(self.coordinator.state, world, self._replaced, self.best)
        self.folder.write_checkpoint(checkpoint, owner_only=bool(self.config.secure) or self.config.is_private)
        self.save_model()

    def save_model(self) -> None:
        if self.coordinator.state.rounds:
            self.folder.write_model(self.model, self.keyboard())

    def summarise(
        self, stopped: str, names: Sequence[str] = (), scores: Sequence[Score] = (), fp32: Score | None = None
    ) -> Summary:
        """`stopped` says why: rounds, target or interrupted. Only a simulation knows all names, and has scores."""
        state, records = self.coordinator.state, self.records
        last, total = records[-1], sum(scores, Score())
        phones = phone_rows(state.roster, names or sorted(state.roster.members), scores)
        summary = Summary(
            format=FOLDER_FORMAT,
            algorithm=self.config.algorithm,
            replaced=self._replaced,
            stopped=stopped,
            rounds=state.rounds,
            short_rounds=sum(0 < record.reported < record.wanted for record in records),
            empty_rounds=sum(record.reported == 0 for record in records),
            phones_heard_of=len(state.roster.members),
            phones_averaged=sum(member.reported > 0 for member in state.roster.members.values()),
            **{key: sum(getattr(record, key) for record in records) for key in _SUMMED},
            refusals=dict(sum((Counter(record.refusals) for record in records), Counter[Refusal]())),
            **{key: getattr(last, key) for key in _RUNNING},
            cohort_accuracy=self.recent_cohort_accuracy(),
            accuracy=total.accuracy,
            bits_per_char=total.bits_per_char,
            accuracy_fp32=fp32.accuracy if fp32 else None,
            accuracy_spread=accuracy_spread(phones),
            participation=participation(phones),
            secure=bool(self.config.secure),
            privacy=privacy_summary(self.config, state),
            kept_round=self.best.round if self.best else state.rounds,
            wall_seconds=self.wall_seconds,
            weights_sha256=weights_sha256(self.model),
        )
        summary.folder = self.folder.path
        self.folder.write_phones(phones)
        self.folder.write_summary(summary)
        if stopped != "interrupted":
            self._destroy_secrets()
        return summary

    def _destroy_secrets(self) -> None:
        """The key to the noise, and the simulated phones, which still hold their last reports without it."""
        if self.config.is_private and not self.config.dp_repeatable:
            bare = Checkpoint(self.coordinator.state, b"" if self._simulated else None, self._replaced)
            self.folder.write_checkpoint(bare, owner_only=True, kept=1)
            self.folder.delete_noise_key()

    def give_up(self, error: RunError) -> None:
        self.save_model()
        if isinstance(error, Diverged):
            self._destroy_secrets()

    def _watch_for_divergence(self, record: RoundRecord) -> None:
        if Refusal.DIVERGED not in record.refusals:
            return
        cause = _DIVERGED + (" Or else there is too much noise." if self.config.is_private else "")
        recent = self.records[-_HOPELESS_ROUNDS:]
        hopeless = all(Refusal.DIVERGED in each.refusals and not each.reported for each in recent)
        if hopeless and len(recent) == min(_HOPELESS_ROUNDS, self.coordinator.plan.rounds):
            raise Diverged(f"{cause.replace('some', 'all')} None of it reached the model.")
        if not self._warned_of_divergence:
            self._warned_of_divergence = True
            self.observer.note(f"{cause} Their reports are left out.")


_SUMMED = ("invited", "reported", "dropped", "late", "rejected")
_RUNNING = ("chars_trained", "chars_computed", "bytes_up", "bytes_down", "simulated_seconds")


def _check_resumable(checkpoint: Checkpoint, plan: Plan, simulated: bool, replaced: list[str]) -> None:
    if simulated != (checkpoint.world is not None):
        maker = "coordinator" if simulated else "run"
        raise InputError(f"This folder was made by `fedkeys {maker}`. Resume it with that command.")
    if differing := sorted(set(replaced) ^ set(checkpoint.replaced)):
        raise InputError(f"A resume must replace the same parts as its run did, and differs in {', '.join(differing)}.")
    if plan.rounds < checkpoint.coordinator.rounds:
        raise InputError(f"--rounds is {plan.rounds}, but the run has done {checkpoint.coordinator.rounds} already.")
