"""The network of a run, and the model that it starts from: a new one, or an earlier run's."""

from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from fedkeys.broker.protocol import limits
from fedkeys.config import Config
from fedkeys.config.settings import flag, settled
from fedkeys.device_sim.training.model_spec import Blueprint, LstmBlueprint
from fedkeys.errors import InputError
from fedkeys.models.files import WEIGHTS
from fedkeys.models.weights import Architecture, Weights, load_weights


def lstm_for(config: Config) -> LstmBlueprint:
    architecture = Architecture(settled(config.embedding), settled(config.hidden), settled(config.layers))
    if architecture.size > limits.MODEL_WEIGHTS:
        raise InputError(
            f"This network has {architecture.size:,} weights, and phones take {limits.MODEL_WEIGHTS:,} at most. "
            "Lower --hidden, --layers or --embedding."
        )
    return LstmBlueprint(architecture, settled(config.forget_bias), settled(config.init_gain))


def shaped_like_init(config: Config) -> Config:
    """`--init` decides the network. A run that has stored its own no longer needs that folder."""
    if not config.init or (config.resume and config.embedding and config.hidden and config.layers):
        return config
    shape = asdict(Architecture.of(load_weights(_weights_file(Path(config.init)))))
    for name, size in shape.items():
        if (given := getattr(config, name)) not in (None, size):
            raise InputError(f"{flag(name)} is {given}, but the model in {config.init} has {size}. Leave the flag out.")
    return replace(config, **shape)


def first_weights(config: Config, blueprint: Blueprint) -> Weights:
    if config.init:
        return load_weights(_weights_file(Path(config.init)), blueprint.shapes)
    return blueprint.first_weights(settled(config.seed))


def _weights_file(run: Path) -> Path:
    file = run.with_name(WEIGHTS) if run.suffix == ".onnx" else run if run.is_file() else run / WEIGHTS
    if not file.exists():
        raise InputError(f"--init takes a run's folder, and there is no {file}.")
    return file
