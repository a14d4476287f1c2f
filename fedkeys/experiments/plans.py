"""The settings of an experiment's runs, with those that its user changed to ask "what if"."""

from collections.abc import Mapping
from typing import Any

from fedkeys.algorithms import TUNED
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
    return arms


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
    # Where only some arms have faulty phones, the kind of fault is theirs alone.
    faulty = [arm for arm in arms if "faulty_rate" in arm.settings]
    chosen = faulty if name == "fault" and faulty else arms

    def changed(arm: Arm) -> Arm:
        kept = {each: was for each, was in arm.settings.items() if each not in replaced}
        return arm._replace(settings=kept | {name: value})

    return [changed(arm) if arm in chosen else arm for arm in arms]
