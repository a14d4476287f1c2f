"""Sum a run up, in `summary.json` and `phones.csv`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import msgspec
import safetensors.numpy

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.config.file import FOLDER_FORMAT
from fedkeys.config.settings import Settings
from fedkeys.coordinator.roster import Member
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.fleet.fleet import Fleet
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.errors import Diverged, NothingAveraged, RunError
from fedkeys.models.public_start import Start, is_trained
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights, weights_sha256
from fedkeys.recording.assignments import count_outcomes
from fedkeys.recording.fairness import accuracy_spread, participation
from fedkeys.recording.folder import RunFolder, stored_summary
from fedkeys.recording.paths import ASSIGNMENTS, DIVERGED, PHONES, RESULT, SUMMARY
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.secrets import destroy_secrets
from fedkeys.recording.tables import as_text_cell

_PENDING = ".fedkeys.summary"
_SUMMED = ("invited", "reported", "dropped", "late", "rejected")
_OUTCOMES = ("dropped", "late", "missed_deadline", "rejected")
_NESTED = ("accuracy_spread", "privacy", "start")
_RUNNING = ("chars_trained", "chars_computed", "bytes_up", "bytes_down", "simulated_seconds")


class Summary(dict[str, Any]):
    """The contents of `summary.json`, as keys and as attributes."""

    folder: Path

    @property
    def result(self) -> Weights:
        """The arrays that a counting task ended with."""
        return safetensors.numpy.load_file(self.folder / RESULT)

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


@dataclass(frozen=True)
class Measured:
    """What only a simulation knows at the end: its phones, and the scores on their text."""

    names: Sequence[str] = ()
    fleet: Fleet | None = None
    scores: Sequence[Score] = ()
    fp32: Score | None = None
    personal: Sequence[Score] = ()
    start: Score | None = None


def summarise(recorder: Recorder, stopped: str, measured: Measured = Measured()) -> Summary:
    """Write the summary of a run, with why it `stopped`. Unless it was interrupted, that ends it."""
    settings, state, records = recorder.settings, recorder.coordinator.state, recorder.records
    scores, personal = measured.scores, measured.personal
    last, total, names = records[-1], sum(scores, Score()), measured.names or sorted(state.roster.members)
    summary = Summary(
        format=FOLDER_FORMAT,
        algorithm=settings.name,
        replaced=list(settings.replaced),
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
        accuracy_fp32=measured.fp32.accuracy if measured.fp32 else None,
        start=_start(recorder, measured.start),
        personal_accuracy=sum(personal, Score()).accuracy,
        personal_bits_per_char=sum(personal, Score()).bits_per_char,
        accuracy_spread=accuracy_spread(scores, len(names)),
        participation=participation(state.roster, len(names)),
        secure=bool(settings.plan.aggregator.masks),
        privacy=_privacy(settings, state),
        measures={name: value for record in records for name, value in record.measures.items()},
        kept_round=recorder.best.round if recorder.best else state.rounds,
        wall_seconds=recorder.wall_seconds,
        weights_sha256=weights_sha256(recorder.model),
    )
    summary.folder = recorder.folder.path
    recorder.folder.write_table(PHONES, _phone_rows(recorder, names, measured))
    data = msgspec.json.format(msgspec.json.encode(summary)) + b"\n"
    recorder.folder.write(SUMMARY if stopped == "interrupted" else _PENDING, data)
    finish_ending(recorder.folder)
    return summary


def finish_ending(folder: RunFolder) -> None:
    """Destroy an ended run's secrets, and only then show its summary. After a kill in between, a resume does that."""
    pending = folder.path / _PENDING
    if pending.exists() or folder.has_ended():
        destroy_secrets(folder)
    if pending.exists():
        pending.replace(folder.path / SUMMARY)


def summary_if_finished(recorder: Recorder) -> Summary | None:
    """Give the stored summary of a resumed run that has nothing left to do. It then stays as it is."""
    summary, target = Summary(stored_summary(recorder.folder.path)), recorder.settings.stored.target_accuracy
    summary.folder = recorder.folder.path
    accuracy = summary.get("accuracy") or summary.get("cohort_accuracy") or 0
    ended = summary.get("stopped") in ("rounds", "target") and summary.rounds == recorder.coordinator.state.rounds
    return summary if ended and (recorder.coordinator.finished or (target and accuracy >= target)) else None


def give_up(recorder: Recorder, error: RunError, measured: Measured = Measured()) -> None:
    """Keep the model of a run that has failed. If it diverged or averaged nothing, it has ended, without scores."""
    recorder.save_model()
    if isinstance(error, Diverged) and recorder.records:
        summarise(recorder, "diverged", measured)
        recorder.folder.write(DIVERGED, f"{error}\n".encode())
    elif isinstance(error, NothingAveraged):
        summarise(recorder, "empty", measured)


def _phone_rows(recorder: Recorder, names: Sequence[str], measured: Measured) -> Iterator[dict[str, Any]]:
    """Make the rows of `phones.csv`. Copies of a text share its score, and a coordinator alone has none."""
    members, fleet = recorder.coordinator.state.roster.members, measured.fleet
    outcomes = count_outcomes(recorder.folder.path / ASSIGNMENTS, sum(record.invited for record in recorder.records))
    for number, (name, score) in enumerate(zip(names, cycle(measured.scores or [Score()]))):
        member, cell = members.get(name, Member()), as_text_cell(name)
        row: dict[str, Any] = {"phone": name, "invited": member.invited, "reported": member.reported}
        row |= {"held_out_symbols": score.symbols, "accuracy": score.accuracy, "bits_per_char": score.bits_per_char}
        if measured.personal:
            own = measured.personal[number]
            row |= {"personal_accuracy": own.accuracy, "personal_bits_per_char": own.bits_per_char}
        row |= {outcome: None if outcomes is None else outcomes[cell, outcome] for outcome in _OUTCOMES}
        if fleet:
            yield row | fleet.hardware(number)._asdict() | {"training_chars": fleet.text(number).training_chars}
        else:
            yield row | dict.fromkeys(Hardware._fields) | {"training_chars": member.text_size or None}


def _start(recorder: Recorder, score: Score | None) -> dict[str, Any] | None:
    """Say what the model knew before the first round, so that none of that passes for what the run taught it."""
    if not is_trained(recorder.settings.stored.init):
        return None
    first = next((record for record in recorder.records if record.reported), recorder.records[0])
    return {
        "public": recorder.settings.stored.init is Start.PUBLIC,
        "accuracy": score.accuracy if score else None,
        "bits_per_char": score.bits_per_char if score else None,
        "cohort_accuracy": first.cohort_accuracy,
    }


def _privacy(settings: Settings, state: CoordinatorState) -> dict[str, Any] | None:
    if not (noise := settings.plan.aggregator.noise):
        return None
    guarantee, spent = noise.guarantee, noise.spent_in_all(state.rounds)
    return {
        "epsilon": spent.epsilon if spent else None,
        "delta": spent.delta if spent else None,
        "epsilon_of_this_run": noise.spent(state.rounds).epsilon,
        "noise_multiplier": guarantee.noise_multiplier,
        "clip_norm": noise.asked.clip_norm,
        "times": guarantee.limits.times,
        "gap": guarantee.limits.separation,
        "from_earlier_model": is_trained(settings.stored.init),
        "repeatable": noise.asked.repeatable,
        "scaled_to_fleet": settings.stored.dp_fleet,
    }
