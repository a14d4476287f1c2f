"""Sum a run up, in `summary.json` and `phones.csv`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.config.file import FOLDER_FORMAT
from fedkeys.config.settings import Settings
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.errors import Diverged, RunError
from fedkeys.models.public_start import Start, is_trained
from fedkeys.models.scores import Score
from fedkeys.models.weights import weights_sha256
from fedkeys.recording.fairness import accuracy_spread, participation, phone_rows
from fedkeys.recording.recorder import Recorder

_SUMMED = ("invited", "reported", "dropped", "late", "rejected")
_NESTED = ("accuracy_spread", "privacy", "start")
_RUNNING = ("chars_trained", "chars_computed", "bytes_up", "bytes_down", "simulated_seconds")


class Summary(dict[str, Any]):
    """The contents of `summary.json`, as keys and as attributes."""

    folder: Path

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def to_dict(self) -> dict[str, Any]:
        """Give one flat row for a table, where `privacy["epsilon"]` is `privacy_epsilon`. Measures keep their names."""
        row: dict[str, Any] = {}
        for key, value in self.items():
            if isinstance(value, dict):
                row |= {name if key == "measures" else f"{key}_{name}": each for name, each in value.items()}
            elif value is not None or key not in _NESTED:
                row[key] = ", ".join(value) if isinstance(value, list) else value
        return row


def summarise(
    recorder: Recorder,
    stopped: str,
    names: Sequence[str] = (),
    scores: Sequence[Score] = (),
    fp32: Score | None = None,
    hardware: Callable[[int], Hardware] | None = None,
    personal: Sequence[Score] = (),
    start: Score | None = None,
) -> Summary:
    """Write the summary of a run, with why it `stopped`. Only a simulation has the other arguments."""
    settings, state, records = recorder.settings, recorder.coordinator.state, recorder.records
    last, total, names = records[-1], sum(scores, Score()), names or sorted(state.roster.members)
    summary = Summary(
        format=FOLDER_FORMAT,
        algorithm=settings.run.algorithm,
        replaced=list(settings.run.replaced),
        stopped=stopped,
        rounds=state.rounds,
        short_rounds=sum(0 < record.reported < record.wanted for record in records),
        empty_rounds=sum(record.reported == 0 for record in records),
        phones_heard_of=len(state.roster.members),
        phones_averaged=sum(member.reported > 0 for member in state.roster.members.values()),
        **{key: sum(getattr(record, key) for record in records) for key in _SUMMED},
        refusals=dict(sum((Counter(record.refusals) for record in records), Counter[Refusal]())),
        **{key: getattr(last, key) for key in _RUNNING},
        cohort_accuracy=recorder.recent_cohort_accuracy(),
        accuracy=total.accuracy,
        bits_per_char=total.bits_per_char,
        accuracy_fp32=fp32.accuracy if fp32 else None,
        start=_start(recorder, start),
        personal_accuracy=sum(personal, Score()).accuracy,
        personal_bits_per_char=sum(personal, Score()).bits_per_char,
        accuracy_spread=accuracy_spread(scores, len(names)),
        participation=participation(state.roster, len(names)),
        secure=settings.plan.secure,
        privacy=_privacy(settings, state),
        measures={name: value for record in records for name, value in record.measures.items()},
        kept_round=recorder.best.round if recorder.best else state.rounds,
        wall_seconds=recorder.wall_seconds,
        weights_sha256=weights_sha256(recorder.model),
    )
    summary.folder = recorder.folder.path
    recorder.folder.write_phones(_in_full(phone_rows(state.roster, names, scores, personal), recorder, hardware))
    recorder.folder.write_summary(summary)
    if stopped != "interrupted":
        recorder.destroy_secrets()
    return summary


def give_up(
    recorder: Recorder, error: RunError, names: Sequence[str] = (), hardware: Callable[[int], Hardware] | None = None
) -> None:
    """Keep the model of a run that has failed. One that diverged has ended, so it gets a summary, without scores."""
    recorder.save_model()
    if isinstance(error, Diverged) and recorder.records:
        recorder.folder.write_divergence(str(error))
        summarise(recorder, "diverged", names, hardware=hardware)


def _in_full(
    rows: Iterable[dict[str, Any]], recorder: Recorder, hardware: Callable[[int], Hardware] | None
) -> Iterator[dict[str, Any]]:
    """Add to each phone's row how its invitations ended, and its hardware."""
    # A run that began in an earlier release has no assignments for its first rounds.
    counted = recorder.outcomes.rows == sum(record.invited for record in recorder.records)
    for number, row in enumerate(rows):
        outcomes = recorder.outcomes.of(row["phone"])
        row.update(outcomes if counted else dict.fromkeys(outcomes))
        yield row | (hardware(number)._asdict() if hardware else dict.fromkeys(Hardware._fields))


def _start(recorder: Recorder, score: Score | None) -> dict[str, Any] | None:
    """Say what the model knew before the first round, so that none of that passes for what the run taught it."""
    if not is_trained(recorder.settings.run.init):
        return None
    first = next((record for record in recorder.records if record.reported), recorder.records[0])
    return {
        "public": recorder.settings.run.init is Start.PUBLIC,
        "accuracy": score.accuracy if score else None,
        "bits_per_char": score.bits_per_char if score else None,
        "cohort_accuracy": first.cohort_accuracy,
    }


def _privacy(settings: Settings, state: CoordinatorState) -> dict[str, Any] | None:
    guarantee, noise = state.guarantee, settings.plan.noise
    if not (guarantee and noise):
        return None
    return {
        "epsilon": guarantee.epsilon(state.rounds),
        "delta": guarantee.delta,
        "noise_multiplier": guarantee.noise_multiplier,
        "clip_norm": noise.clip_norm,
        "times": guarantee.limits.times,
        "gap": guarantee.limits.separation,
        "from_earlier_model": is_trained(settings.run.init),
        "repeatable": noise.repeatable,
        "scaled_to_fleet": settings.stored.dp_fleet,
    }
