"""A run's settings once they are resolved: complete, frozen, and in groups, so that each part gets only its own.

Fields are named as in `Config`, which says what they mean. None never stands for a default that is still to come.
"""

from dataclasses import dataclass
from pathlib import Path

from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.client.address import DEFAULT_URL
from fedkeys.config import Config
from fedkeys.coordinator.plan import Plan
from fedkeys.corpora.fingerprint import Fingerprint
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.model_spec import ModelSpec

SCRIPT = "script"
"""The name of an algorithm that a script gave as an object."""


@dataclass(frozen=True)
class RunSettings:
    """Where a run starts, when it stops, and what its folder keeps."""

    algorithm: str
    simulated: bool
    replaced: tuple[str, ...]
    """The names of the parts that a script replaced."""
    resume: bool = False
    init: str | None = None
    keep: str = "last"
    target_accuracy: float | None = None


@dataclass(frozen=True)
class FleetSettings:
    """The simulated phones."""

    devices: int
    seed: int
    algorithm: str
    split: str
    dropout_rate: float
    faulty_rate: float
    fault: str
    availability: str = "always"
    network: str = "lstm"


@dataclass(frozen=True)
class WorkerSettings:
    """Where and how phones' training is computed."""

    workers: int | str
    engine: Engine


@dataclass(frozen=True)
class BrokerSettings:
    """The broker, and the login there."""

    broker: str = DEFAULT_URL
    run_id: str | None = None
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


@dataclass(frozen=True)
class Settings:
    """All that a coordinator needs, under either clock."""

    run: RunSettings
    plan: Plan
    """The coordinator's: its rounds, its strategy and its privacy."""
    algorithm: Algorithm
    network: ModelSpec
    broker: BrokerSettings
    stored: Config
    """The same as flat keys, for `config.toml` and the screen."""


@dataclass(frozen=True)
class SimulationSettings(Settings):
    """All that `fedkeys run` needs, once its workers have started."""

    fleet: FleetSettings
    eval_every: int
    fingerprint: Fingerprint | None
    """Of people's own files."""
