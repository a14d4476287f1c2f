"""Record a coordinator's rounds as they close, under either clock: metrics, checkpoints and the model's files."""

import shutil
import time
from collections import Counter
from statistics import fmean

from msgspec.structs import replace

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.file import config_toml
from fedkeys.config.settings import Settings
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.coordinator.state import Best, Checkpoint
from fedkeys.device_sim.training.model_spec import LstmSpec
from fedkeys.errors import RunError, named
from fedkeys.models.weights import Weights
from fedkeys.recording.assignments import OutcomeCounts, assignment_rows
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.health import divergence_warning, health_warnings
from fedkeys.recording.journal import Table
from fedkeys.recording.measures import Snapshot
from fedkeys.recording.observer import Observer
from fedkeys.recording.paths import DIVERGED, STATES, SUMMARY


class Recorder:
    """Keeps a run's folder up to date with its coordinator."""

    def __init__(
        self, folder: RunFolder, settings: Settings, coordinator: Coordinator, observer: Observer, best: Best | None
    ) -> None:
        self.folder, self.settings, self.coordinator, self.observer = folder, settings, coordinator, observer
        self.best, self.outcomes = best, OutcomeCounts()
        self.records = [replace(record, fleet="") for record in folder.read_records(coordinator.state.rounds)]
        self._steps, self._warnings = coordinator.state.steps, set[str]()
        self._started = time.monotonic() - (self.records[-1].wall_seconds if self.records else 0)

    def begin(self) -> None:
        """Store the settings, and drop the rounds that will be run again. Call it once the broker has agreed."""
        self.outcomes = self.folder.rewind(len(self.records))
        if not self.records:
            self.folder.keep_given()
        self.folder.write_config(self.settings.stored)

    @property
    def wall_seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def model(self) -> Weights:
        """The model that the folder holds: the last one, or the best."""
        return self.best.weights if self.best else self.coordinator.state.model

    def keyboard(self) -> bytes:
        return self.settings.network.export(self.model)

    def recent_cohort_accuracy(self, *newer: float | None) -> float | None:
        """Average the cohorts' accuracy over five rounds, since one cohort's is noisy."""
        recent = [*(record.cohort_accuracy for record in self.records[-5:]), *newer][-5:]
        scores = [score for score in recent if score is not None]
        return fmean(scores) if scores else None

    def measures(self, round: int) -> dict[str, float | None]:
        """Ask the observer for its own measures of the newest model."""
        return self.observer.measures(Snapshot(round, self.coordinator.state.model, self.settings.network))

    def add(self, closed: ClosedRound, record: RoundRecord) -> None:
        """Append a round to the metrics and the assignments, and tell the observer."""
        self.folder.append_record(record)
        seconds = record.simulated_seconds if self.settings.run.simulated else record.wall_seconds
        rows = list(assignment_rows(closed, seconds, noised=bool(self.settings.plan.noise)))
        self.folder.append_assignments(rows)
        for row in rows:
            self.outcomes.add(*row[1:4])
        self.records.append(replace(record, fleet=""))  # only the file needs that
        bits, best = record.bits_per_char, self.best
        if self.settings.run.keep == "best" and bits is not None and (best is None or bits < best.bits_per_char):
            self.best = Best(record.round, bits, self.coordinator.state.model)
        (self.folder.path / SUMMARY).unlink(missing_ok=True)  # a resumed run has outgrown it
        (self.folder.path / DIVERGED).unlink(missing_ok=True)
        self.observer.round_closed(record)
        self._check_health(record)
        plan = self.coordinator.plan
        shared = Refusal.DIVERGED in record.refusals and self.coordinator.state.roster.divergence_is_shared
        warning = divergence_warning(self.records, plan.rounds, noised=bool(plan.noise), shared=shared)
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            self.observer.note(warning)

    def _check_health(self, record: RoundRecord) -> None:
        state = self.coordinator.state
        lstm = state.weights if isinstance(self.settings.network, LstmSpec) else None
        for warning in health_warnings(record, lstm, stepped=state.steps > self._steps):
            if warning not in self._warnings:
                self._warnings.add(warning)
                self.observer.warn(warning)
        self._steps = state.steps

    def save(self, world: bytes | None = None, offline: Table | None = None) -> None:
        """Write a checkpoint and the model."""
        plan, checkpoint = self.settings.plan, self._checkpoint(world, self.best)
        self.folder.write_checkpoint(checkpoint, offline, owner_only=bool(plan.secure or plan.noise))
        self.save_model()

    def _checkpoint(self, world: bytes | None, best: Best | None) -> Checkpoint:
        config = config_toml(self.settings.stored).decode()
        return Checkpoint(self.coordinator.state, world, list(self.settings.run.replaced), best, config)

    def save_model(self) -> None:
        if self.coordinator.state.rounds:
            self.folder.write_model(self.model, self.keyboard())

    def destroy_secrets(self) -> None:
        """Delete the key to the noise, and the simulated phones, whose last reports and states have none."""
        run, noise = self.settings.run, self.settings.plan.noise
        if noise and not noise.repeatable:
            bare = self._checkpoint(b"" if run.simulated else None, None)
            self.folder.write_checkpoint(bare, owner_only=True, kept=1)
            self.folder.delete_noise_key()
            shutil.rmtree(self.folder.path / STATES, ignore_errors=True)

    def check_something_averaged(self) -> None:
        """Raise RunError if the rounds are over and the model is still the one that they began with."""
        if any(record.reported for record in self.records):
            return
        fates = Counter[str]()
        for record in self.records:
            fates.update({"dropped out": record.dropped, "were late": record.late, "were refused": record.rejected})
        refusals = sorted({why.replace("_", " ") for record in self.records for why in record.refusals})
        details = ", ".join(f"{count} {fate}" for fate, count in (+fates).items()) or "there were none"
        advice = f"Refusals: {', '.join(refusals)}." if fates["were refused"] else f"Try a longer {named('deadline')}."
        if fates["dropped out"] > fates["were late"] + fates["were refused"]:
            advice = f"Try a lower {named('dropout_rate')}, or look at the phones' connections."
        rounds = f"{len(self.records)} round{'s' * (len(self.records) != 1)}"
        raise RunError(
            f"No report was averaged in {rounds}, so nothing was learned. Of the phones invited, {details}. {advice}"
        )
