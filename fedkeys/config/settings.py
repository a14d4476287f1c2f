"""A run's settings once they are resolved: complete, frozen, and in groups, so that each part gets only its own.

Fields are named as in `Config`, which says what they mean. None never stands for a default that is still to come.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fedkeys.config import Config
from fedkeys.coordinator.plan import Plan
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.model_spec import ModelSpec

SCRIPT = "script"
"""The name of an algorithm or a task that a script gave as an object."""


@dataclass(frozen=True)
class CorpusSettings:
    """Whose text the phones hold."""

    corpus: str
    split: str
    tuning: bool
    person_column: str | None = None
    text_column: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class FleetSettings:
    """The simulated phones."""

    devices: int
    seed: int
    dropout_rate: float
    faulty_rate: float
    fault: str | None
    availability: str | None
    """None where a script gives its own, as for the next three."""
    algorithm: str | None
    network: str | None
    task: str | None


@dataclass(frozen=True)
class WorkerSettings:
    """Where and how phones' training is computed."""

    workers: int | str
    engine: Engine


@dataclass(frozen=True)
class BrokerSettings:
    """The broker, and the login there."""

    broker: str
    run_id: str | None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


@dataclass(frozen=True)
class ModelSettings:
    """The network that a run trains, where it starts, and how it is scored."""

    network: ModelSpec
    init: str | None
    target_accuracy: float | None
    keep: str
    eval_every: int | None
    suspects: str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that a coordinator needs, under either clock."""

    plan: Plan
    broker: BrokerSettings
    model: ModelSettings | None
    """None for a counting task."""
    fleet: FleetSettings | None
    """None for a coordinator on its own."""
    name: str
    """The algorithm's, or the task's."""
    replaced: tuple[str, ...]
    """The names of the parts that a script replaced."""
    people: str | None
    """Whose text it learns from, as a `Source` names them."""
    stored: Config
    """The settings that something reads, as flat keys for `config.toml` and the screen."""
    origins: Mapping[str, str]
    """The layer that gave each."""
    read: frozenset[str]
    notes: list[str]
