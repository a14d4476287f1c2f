"""Defaults, in layers: the common ones, the algorithm's, the preset's, and on top what the user gave.

An algorithm's own are in its file in `fedkeys/algorithms/`: with no flags, that is `tuned.py`, which has the number of
rounds. `resolve.py` adds those that depend on the fleet.
"""

from typing import Any

from fedkeys.algorithms import algorithm_named, fedavg
from fedkeys.algorithms.interface import Algorithm
from fedkeys.config.options import LSTM_SETTINGS, RIVALS, Config, in_groups
from fedkeys.cpu import default_workers, fastest_precision
from fedkeys.errors import InputError
from fedkeys.importing import Recorded, is_import_name
from fedkeys.models.public_start import Start

Values = dict[str, Any]

_COMMON: Values = {
    "seed": 0,
    "tuning": False,
    "corpus": "chat",
    "split": "person",
    "dropout_rate": 0.08,  # the share of invited phones that vanish
    "faulty_rate": 0.0,
    "fault": "flip",
    "cohort": 10,
    "over_select": 1.3,
    "close": "deadline",
    "pause": 1800.0,
    "aggregator": "mean",
    "embedding": 32,
    "hidden": 256,
    "layers": 1,
    "forget_bias": 0.0,
    "window": 80,
    "examples": "windows",
    "broker": "embedded",
    "kernel": "auto",
    "train_on": "cpu",
}


_PRESETS: dict[str, Values] = {
    "standard": {},
    "thorough": {"embedding": 64, "hidden": 512, "availability": "always"},
    "paper": {
        "algorithm": "fedavg",
        "embedding": 8,
        "layers": 2,
        "forget_bias": 1.0,
        "examples": "messages",
        "client_lr": 1.47,
    },
}

# Only `tuned` takes these: the textbook algorithms stay as the textbook has them.
_TUNED_FOR_PRESET: dict[str, Values] = {"thorough": {"rounds": 700, "batch_size": 64, "max_examples": 64}}

_PRIVATE: Values = {"clip_norm": 0.3, "dp_delta": 1e-6, "selection": "random", "keep": "last"}

_LIMITS = ("dp_times", "dp_gap")
_FOLLOWS_FROM = {
    "server_optimizer": ("server_lr", "weight_decay"),
    "aggregator": ("trim",),
    "network": (*LSTM_SETTINGS, "kernel", "train_precision", "weight_decay"),
    "corpus": ("devices", "keep", "person_column", "text_column", "encoding", "language", *_LIMITS),
    **dict.fromkeys(("rounds", "cohort", "fraction", "devices"), _LIMITS),
}

_SERVER_RATES = {"sgd": 1.0, "momentum": 1.0, "adam": 0.02, "yogi": 0.02, "muon": 0.055}

# The most workers that open a GPU unasked. Each takes memory there, and they take turns on it.
_WORKERS_ON_GPU = 4

# A coordinator on its own counts real seconds.
FOR_COORDINATOR: Values = {"rounds": 100, "deadline": 30.0, "pause": 0.0}


def usual_values() -> Values:
    """Give what a run with no flags has, as far as that is the same on every machine."""
    named = {"preset": "standard", "algorithm": "tuned", "train_precision": "auto", "server_lr": _SERVER_RATES["muon"]}
    return {**_COMMON, **_defaults_by_name("tuned"), **named}


def defaults_of(algorithm: Algorithm) -> Values:
    """Give FedAvg's defaults, with the algorithm's own over them."""
    allowed = {*fedavg.DEFAULTS, *in_groups("Learning")} - {"algorithm"}
    if unknown := sorted(algorithm.defaults.keys() - allowed):
        raise InputError(f"An algorithm's defaults can't set {unknown[0]}, only {', '.join(sorted(allowed))}.")
    return fedavg.DEFAULTS | Config(**algorithm.defaults).given()


def _defaults_by_name(name: str) -> Values:
    """A file's settings are read without its code. Those of a run's folder are complete anyway."""
    return defaults_of(Algorithm() if isinstance(name, Recorded) else algorithm_named(name))


def with_defaults(config: Config, **for_this_command: Any) -> Config:
    """Fill in every default but those that depend on the fleet or the clock."""
    given, preset = config.given(), config.preset or "standard"
    algorithm = config.algorithm or _PRESETS[preset].get("algorithm", "tuned")
    recipe = _PRESETS[preset] | (_TUNED_FOR_PRESET.get(preset, {}) if algorithm == "tuned" else {})
    usual = _defaults_by_name(algorithm) | for_this_command
    values = {**_COMMON, **usual, **recipe, **given}
    values |= {"preset": preset, "algorithm": algorithm}
    if values["server_optimizer"] != usual["server_optimizer"] and config.weight_decay is None:
        values["weight_decay"] = 0.0  # it scales with the server's rate, which is far higher for a plain average
    if config.is_private:
        values |= _PRIVATE | given
        if values["max_examples"] == "all":  # any bound on a weight would be far above most, and waste the noise
            values |= {"weighting": "uniform"} | given
    if values["close"] == "buffered":
        values |= {"pause": 0.0, "over_select": 2.0} | given
    if values["aggregator"] in ("trimmed-mean", "krum"):
        values.setdefault("trim", 0.2)
    if is_import_name(config.network):  # decay would shrink its frozen weights too, and it may not bear bf16
        values |= dict.fromkeys(LSTM_SETTINGS) | {"weight_decay": 0.0, "train_precision": "fp32"} | given
    values.setdefault("server_lr", _SERVER_RATES[values["server_optimizer"]])
    values.setdefault("eval_every", max(25, values["rounds"] // 5))
    cores = default_workers()
    values.setdefault("workers", cores if values["train_on"] == "cpu" else min(cores, _WORKERS_ON_GPU))
    if config.fraction is not None:
        del values["cohort"]
    if values.get("train_precision", "auto") == "auto":
        too_coarse = () if values["wire_precision"] == "compact" else ("int8",)  # unless changes travel as bytes anyway
        values["train_precision"] = fastest_precision(but=too_coarse) if values["train_on"] == "cpu" else "fp32"
    return Config(**values)


def overridden(base: Config, flags: Config) -> Config:
    """Lay flags over the settings of a file."""
    values, given = base.given(), flags.given()
    changed = {name for name, value in given.items() if value != values.get(name)}
    if is_resolved(base):  # a run's own file spells out what followed from settings that the flags now change
        stale = {name for cause in changed for name in _FOLLOWS_FROM.get(cause, ())}
        if changed & {"preset", "algorithm", "close", "dp_epsilon", "dp_noise"}:
            recipe = with_defaults(Config(preset=base.preset, algorithm=base.algorithm)).given()
            recipe |= {"algorithm": with_defaults(Config(preset=base.preset)).algorithm, "deadline": base.deadline}
            stale |= {name for name, value in values.items() if name != "preset" and value == recipe.get(name)}
        values = {name: value for name, value in values.items() if name not in stale}
        if stale and (base.is_private or flags.is_private):  # a stored run gets no public start unasked
            values.setdefault("init", Start.NONE)
    for rivals in RIVALS:
        if given.keys() & rivals:
            values |= dict.fromkeys(rivals)
    return Config(**values | given)


def is_resolved(config: Config) -> bool:
    """Tell whether a run wrote these settings, and not a person."""
    return config.given().keys() >= {"preset", "algorithm", "server_lr", *fedavg.DEFAULTS}
