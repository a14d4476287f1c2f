"""The settings of an experiment's runs, with those that its user changed to ask "what if"."""

from collections.abc import Collection, Mapping
from typing import Any

from fedkeys.algorithms import TUNED
from fedkeys.config import Config
from fedkeys.config.resolve import only_for_others
from fedkeys.errors import InputError, named
from fedkeys.experiments.fleets import Trial
from fedkeys.experiments.study import Arm, Study

_STEADY_PHONES = {"availability": "always", "dropout_rate": 0, "over_select": 1, "close": "all", "pause": 0}
# Arms differ in these too, but no experiment is about them.
_INCIDENTAL = ("rounds", "eval_every", "client_lr")
_TAKES_THE_PLACE_OF = {
    "cohort": ["fraction"],
    "fraction": ["cohort"],
    "dp_noise": ["dp_epsilon"],
    "network": ["embedding", "hidden"],
}


def planned_arms(study: Study, trial: Trial, changes: Mapping[str, Any]) -> list[Arm]:
    """Give each arm all its settings. Refuse changes that would spoil the experiment, or do nothing."""
    arms = []
    for arm in study.arms:
        settings = {"broker": "memory", **_STEADY_PHONES, **study.base, **study.settings, **arm.settings}
        settings["rounds"] = max(1, round(trial.length * settings["rounds"]))
        if changes.get("algorithm") in TUNED:  # the stored rates are for the phones of FedAvg
            settings.pop("client_lr", None)
        for part in ("availability", "algorithm"):
            if getattr(arm.phones(trial), part):  # this also names a missing corpus before any work is done
                del settings[part]
        arms.append(arm._replace(settings=settings))
    _refuse_unread_text(arms, trial)
    for name, value in changes.items():
        arms = _changed(arms, name, value)
    if not changes:
        return arms
    unread = only_for_others([(Config(**arm.settings), arm.phones(trial)) for arm in arms], asked=changes.keys())
    return [_without(names, arm) for names, arm in zip(unread, arms, strict=True)]


def _refuse_unread_text(arms: list[Arm], trial: Trial) -> None:
    for name in ("corpus", "split"):
        usual = trial._replace(**{name: getattr(Trial(), name)})
        if usual != trial and all(arm.phones(usual).texts == arm.phones(trial).texts for arm in arms):
            raise InputError(f"This experiment makes its own phones, so {named(name)} would have no effect.")


def _changed(arms: list[Arm], name: str, value: Any) -> list[Arm]:
    if name == "availability" and any(name not in arm.settings for arm in arms):
        raise InputError(f"This experiment makes its own phones, so {named(name)} would have no effect.")
    replaced = [name, *_TAKES_THE_PLACE_OF.get(name, [])]
    used = {tuple(map(arm.settings.get, replaced)) for arm in arms}
    if len(used) > 1 and name not in _INCIDENTAL:
        raise InputError(f"This experiment's arms differ in {named(name)}, so it can't be set for them all.")
    others = (_without(replaced, arm) for arm in arms)
    return [arm._replace(settings={**arm.settings, name: value}) for arm in others]


def _without(names: Collection[str], arm: Arm) -> Arm:
    return arm._replace(settings={name: value for name, value in arm.settings.items() if name not in names})
