"""Record a coordinator's rounds as they close, under either clock: metrics, checkpoints and the model's files."""

import time
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.file import config_toml, parse_config, read_config
from fedkeys.config.settings import Settings
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.coordinator.state import Best, Checkpoint
from fedkeys.models.files import KEYBOARD, WEIGHTS
from fedkeys.models.lineage import Source
from fedkeys.models.weights import Weights, weights_file
from fedkeys.recording.assignments import assignment_rows
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.health import health_warnings
from fedkeys.recording.journal import Table
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import CONFIG, DIVERGED, RESULT, SUMMARY


class Recorder:
    """Keeps a run's folder up to date with its coordinator."""

    def __init__(
        self,
        folder: RunFolder,
        settings: Settings,
        coordinator: Coordinator,
        observer: Observer,
        saved: Checkpoint | None,
    ) -> None:
        self.folder, self.settings, self.coordinator, self.observer = folder, settings, coordinator, observer
        self.world, self.best = (saved.world, saved.best) if saved else (None, None)
        self._noise = settings.plan.aggregator.noise
        self.records = [replace(record, fleet="") for record in folder.read_records(coordinator.state.rounds)]
        self._config = config_toml(settings.stored, {} if saved else settings.origins)
        self._steps, self._warnings = coordinator.state.steps, set[str]()
        self._started = time.monotonic() - (self.records[-1].wall_seconds if self.records else 0)

    def begin(self) -> None:
        """Store the settings, and drop the rounds that will be run again. Call it once the broker has agreed."""
        self.folder.rewind(len(self.records))
        if not self.records:
            self.folder.keep_given()
        path = self.folder.path / CONFIG
        if read_config(path) != parse_config(path, self._config.decode()):  # or else its comments would be lost
            self.folder.write(CONFIG, self._config)

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def model(self) -> Weights:
        """The model that the folder holds: the last one, or the best."""
        return self.best.weights if self.best else self.coordinator.state.model

    def recent_cohort_accuracy(self, *newer: float | None) -> float | None:
        """Average the cohorts' accuracy over five rounds, since one cohort's is noisy."""
        recent = [*(record.cohort_accuracy for record in self.records[-5:]), *newer][-5:]
        scores = [score for score in recent if score is not None]
        return fmean(scores) if scores else None

    def record_of(self, closed: ClosedRound, **measured: Any) -> RoundRecord:
        """Make a round's record. Noise that is scaled down for a study spends no ε that could be told."""
        noise = self._noise
        spent = noise.spent_in_all(closed.record.round) if noise and noise.asked.scale == 1 else None
        epsilon = spent.epsilon if spent else None
        return replace(closed.record, wall_seconds=self.wall_seconds, epsilon=epsilon, **measured)

    def add(self, closed: ClosedRound, record: RoundRecord) -> None:
        """Append a round to the metrics and the assignments, and tell the observer."""
        (self.folder.path / SUMMARY).unlink(missing_ok=True)  # a resumed run has outgrown it
        (self.folder.path / DIVERGED).unlink(missing_ok=True)
        self.folder.append_record(record)
        seconds = record.simulated_seconds if self.settings.fleet else record.wall_seconds
        self.folder.append_assignments(assignment_rows(closed, seconds, noised=bool(self._noise)))
        self.records.append(replace(record, fleet=""))  # only the file needs that
        state, model, bits = self.coordinator.state, self.settings.model, record.bits_per_char
        if model and model.keep == "best" and bits is not None and (not self.best or bits < self.best.bits_per_char):
            self.best = Best(record.round, bits, state.model)
        self.observer.round_closed(record)
        stepped, self._steps = state.steps > self._steps, state.steps
        found = health_warnings(self.records, state, self.settings, stepped=stepped)
        for warning in [*self.coordinator.warnings, *found]:
            if warning not in self._warnings:
                self._warnings.add(warning)
                self.observer.warn(warning)

    def save(self, world: bytes | None = None, offline: Table | None = None) -> None:
        """Write a checkpoint and the model."""
        state, replaced = self.coordinator.state, list(self.settings.replaced)
        self.folder.write_checkpoint(Checkpoint(state, world, replaced, self.best, self._config.decode()), offline)
        self.save_model()

    def save_model(self) -> None:
        """Write the model, with the runs that it has learned in, or else a counting task's arrays."""
        state, model, noise = self.coordinator.state, self.settings.model, self._noise
        if not state.rounds:
            return
        own = Source(self.settings.people, noise.spent(state.rounds) if noise and noise.asked.protects else None)
        self.folder.write(WEIGHTS if model else RESULT, weights_file(self.model, [*(state.sources or []), own]))
        if model:
            self.folder.write(KEYBOARD, model.network.export(self.model))
