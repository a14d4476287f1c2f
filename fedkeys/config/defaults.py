"""Defaults, in layers: the textbook's, the algorithm's, the preset's, and on top what the user gave."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedkeys.config.settings import Config

Values = dict[str, Any]

_COMMON: Values = {
    "seed": 0,
    "tuning": False,
    "corpus": "chat",
    "split": "person",
    "dropout_rate": 0.08,
    "faulty_rate": 0.0,
    "fault": "flip",
    "cohort": 10,
    "over_select": 1.3,
    "close": "deadline",
    "pause": 1800.0,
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

_FEDAVG: Values = {
    "rounds": 300,
    "selection": "random",
    "epochs": 1,
    "batch_size": 10,
    "max_examples": "all",
    "client_lr": 1.0,
    "proximal": 0.0,
    "gradient_clip": 0.0,
    "server_optimizer": "sgd",
    "server_decay": 0.0,
    "weight_decay": 0.0,
    "averaging": 0.0,
    "init_gain": 1.0,
    "correct": "none",
    "weighting": "examples",
    "defence": "none",
    "wire_precision": "fp32",
}

_ALGORITHMS: dict[str, Values] = {
    "fedavg": _FEDAVG,
    "fedsgd": _FEDAVG | {"batch_size": "all"},
    "tuned": _FEDAVG
    | {
        "rounds": 450,
        "selection": "freshest",
        "window": 40,
        "batch_size": 56,
        "max_examples": 56,
        "gradient_clip": 5.0,
        "server_optimizer": "muon",
        "server_decay": 0.5,
        "weight_decay": 0.1,
        "averaging": 0.1,
        "init_gain": 2.0,
        "wire_precision": "compact",
    },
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
    "corpus": ("devices", "keep", "person_column", "text_column", "encoding", "language", *_LIMITS),
    **dict.fromkeys(("rounds", "cohort", "fraction", "devices"), _LIMITS),
}

_SERVER_RATES = {"sgd": 1.0, "momentum": 1.0, "adam": 0.02, "yogi": 0.02, "muon": 0.055}

# A coordinator on its own counts real seconds.
FOR_COORDINATOR: Values = {"rounds": 100, "deadline": 30.0, "pause": 0.0}


def usual_values() -> Values:
    """What a run with no flags has, as far as that is the same on every machine."""
    named = {"preset": "standard", "algorithm": "tuned", "train_precision": "auto", "server_lr": _SERVER_RATES["muon"]}
    return _COMMON | _ALGORITHMS["tuned"] | named


def with_defaults(config: Config, **for_this_command: Any) -> Config:
    """Leaves open only what depends on the fleet or the clock."""
    given, preset = config.given(), config.preset or "standard"
    algorithm = config.algorithm or _PRESETS[preset].get("algorithm", "tuned")
    recipe = _PRESETS[preset] | (_TUNED_FOR_PRESET.get(preset, {}) if algorithm == "tuned" else {})
    values = _COMMON | _ALGORITHMS[algorithm] | for_this_command | recipe | given
    values |= {"preset": preset, "algorithm": algorithm}
    if values["server_optimizer"] != _ALGORITHMS[algorithm]["server_optimizer"] and config.weight_decay is None:
        values["weight_decay"] = 0.0  # it scales with the server's rate, which is far higher for a plain average
    if config.is_private:
        values |= _PRIVATE | given
        if values["max_examples"] == "all":  # any bound on a weight would be far above most, and waste the noise
            values |= {"weighting": "uniform"} | given
    if values["close"] == "buffered":
        values |= {"pause": 0.0, "over_select": 2.0} | given
    values.setdefault("server_lr", _SERVER_RATES[values["server_optimizer"]])
    values.setdefault("eval_every", max(25, values["rounds"] // 5))
    values.setdefault("workers", usual_workers())
    if config.fraction is not None:
        del values["cohort"]
    if values.get("train_precision", "auto") == "auto":
        values["train_precision"] = "bf16" if values["train_on"] == "cpu" and _cpu_has_bf16() else "fp32"
    return Config(**values)


def overridden(base: Config, flags: Config) -> Config:
    """Flags over a file."""
    values, given = base.given(), flags.given()
    changed = {name for name, value in given.items() if value != values.get(name)}
    if is_resolved(base):  # a run's own file spells out what followed from settings that the flags now change
        stale = {name for cause in changed for name in _FOLLOWS_FROM.get(cause, ())}
        if changed & {"preset", "algorithm", "close", "dp_epsilon", "dp_noise"}:
            recipe = with_defaults(Config(preset=base.preset, algorithm=base.algorithm)).given()
            recipe |= {"algorithm": with_defaults(Config(preset=base.preset)).algorithm, "deadline": base.deadline}
            stale |= {name for name, value in values.items() if name != "preset" and value == recipe.get(name)}
        values = {name: value for name, value in values.items() if name not in stale}
    for rivals in (("cohort", "fraction"), ("dp_epsilon", "dp_noise")):
        if given.keys() & rivals:
            values |= dict.fromkeys(rivals)
    return Config(**values | given)


def is_resolved(config: Config) -> bool:
    """Whether a run wrote it, and not a person."""
    return config.given().keys() >= {"preset", "algorithm", "server_lr", *_FEDAVG}


def usual_workers() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 8)


def _cpu_has_bf16() -> bool:
    """Elsewhere bf16 is emulated, which is slower than fp32."""
    with suppress(OSError):
        return not {"avx512_bf16", "amx_bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())
    return False
