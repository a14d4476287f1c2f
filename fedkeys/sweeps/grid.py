"""The runs of a sweep: every combination of the varied settings, with every seed."""

import re
import tomllib
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import product
from math import prod
from typing import Any

from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.file import config_toml
from fedkeys.config.kinds import whole
from fedkeys.config.options import CONNECTION_SETTINGS, SETTINGS, checked
from fedkeys.config.overriding import overridden
from fedkeys.config.parts import Parts
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.errors import InputError, flag, named
from fedkeys.tasks import TRAINING

Variation = dict[str, Any]
"""A value for each varied setting, and for the seed. None is the default."""

# No result depends on these, so a sweep may go on with others.
INCIDENTAL = {"workers", *CONNECTION_SETTINGS}
MOST_RUNS = 10_000
_SCORES = 10
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def parse_vary(options: Iterable[str]) -> dict[str, list[Any]]:
    """Read options such as client-lr=0.5,1. Two for one setting add up."""
    varied: dict[str, list[Any]] = {}
    for option in options:
        name, _, values = option.partition("=")
        texts = [text.strip() for text in values.split(",")]
        if not all(texts):
            raise InputError(f"--vary takes a setting and its values, as in cohort=5,10, not {option!r}.")
        name = _setting(name)
        varied.setdefault(name, []).extend(_from_text(name, text) for text in texts)
    return varied


def variations(config: Config, vary: Mapping[str, Iterable[Any]], seeds: int) -> list[Variation]:
    """List the runs, with all of one seed before the next, so that a sweep soon has a rough answer."""
    values = {_setting(name): _checked(_setting(name), given) for name, given in vary.items()}
    seeds = checked("seeds", whole(1, MOST_RUNS), seeds)
    if "seed" in values and seeds > 1:
        raise InputError(f"The seed is varied already, so leave {named('seeds')} out.")
    all_seeds = values.pop("seed", range(config.seed or 0, (config.seed or 0) + seeds))
    if (count := len(all_seeds) * prod(map(len, values.values()))) > MOST_RUNS:
        raise InputError(f"That makes {count:,} runs, and a sweep has {MOST_RUNS:,} at most.")
    combinations = [dict(zip(values, each, strict=True)) for each in product(*values.values())]
    return [combination | {"seed": seed or 0} for seed in all_seeds for combination in combinations]


def varied_config(config: Config, variation: Variation, parts: Parts) -> Config:
    """Lay a variation over the sweep's settings, with the two defaults in which a sweep differs from a run."""
    config = overridden(replace(config, **{k: v for k, v in variation.items() if v is None}), Config(**variation))
    usual = with_defaults(config).given()
    # More scores make a curve. They change no model, unless the scores choose it.
    trains = usual["task"] == TRAINING and not parts.task
    if trains and usual["corpus"] in BUILT_IN and config.keep != "best" and not config.target_accuracy:
        config = replace(config, eval_every=config.eval_every or max(1, usual["rounds"] // _SCORES))
    return replace(config, broker=config.broker or "memory")


def deciding_settings(config: Config) -> dict[str, Any]:
    """Give the settings that a run's result depends on, as its folder stores them."""
    stored = tomllib.loads(config_toml(config).decode())
    return {name: value for name, value in stored.items() if name not in INCIDENTAL}


def label(settings: Mapping[str, Any]) -> str:
    """Spell settings as `--vary` takes them, such as "client-lr=0.5, cohort=5"."""
    return ", ".join(f"{flag(name).removeprefix('--')}={spelled(value)}" for name, value in settings.items())


def spelled(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "default", True: "true", False: "false"}[value]
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def folder_name(settings: Mapping[str, Any]) -> str:
    """Name a folder for some settings, whatever their order. It is a name that any file system takes."""
    in_order = sorted(settings, key=lambda name: (name == "seed", list(SETTINGS).index(name)))
    values = {name: spelled(settings[name]) for name in in_order}
    safe = {name: re.sub(r"[^a-z0-9_.+-]+", "-", value.lower())[-24:].strip("-.") for name, value in values.items()}
    name = label(safe).replace(", ", ",")
    if safe == values and len(name) <= 120:
        return name
    return f"{name[:120]}-{zlib.crc32(label(values).encode(errors='replace')):08x}"


def _setting(spelling: object) -> str:
    name = str(spelling).strip().lstrip("-").replace("-", "_")
    if name in ("out", "resume"):
        raise InputError(f"{named(name)} can't be varied: a sweep gives each run its folder, and resumes it.")
    if name not in SETTINGS:
        hint = "".join(f" Did you mean {named(close)}?" for close in get_close_matches(name.lower(), SETTINGS, 1))
        raise InputError(f"There is no setting {spelling!r} to vary.{hint}")
    return name


def _from_text(name: str, text: str) -> Any:
    kind = SETTINGS[name].kind
    if text == "default" or (text == "none" and text not in kind.words):
        return None
    return text if kind.metavar else _SWITCHES.get(text.lower(), text)


def _checked(name: str, given: object) -> list[Any]:
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else []
    if not values:
        raise InputError(f"Give {named(name)} a list of values to vary over, not {given!r}.")
    kind = SETTINGS[name].kind
    return list(dict.fromkeys(None if value is None else checked(name, kind, value) for value in values))
