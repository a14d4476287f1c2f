"""An experiment with other settings than its own, for whoever asks "what if"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fedkeys.config import Config
from fedkeys.config.options import RIVALS
from fedkeys.errors import InputError, flag
from fedkeys.experiments.arms import rate_setting
from fedkeys.experiments.study import QUICK, Arm, Study, Trial

_OF_THE_TEXT = ("corpus", "split")
# Arms differ in these too, but no experiment is about them.
_INCIDENTAL = ("rounds", "eval_every", "client_lr")


def changed_study(study: Study, changes: Mapping[str, Any]) -> Study:
    """Give the study with these settings in every arm. Refuse those that would spoil it, or do nothing."""
    Config(**changes)
    arms = study.arms(QUICK)
    for name, value in changes.items():
        used = {tuple(map(arm.settings.get, _with_rivals(name))) for arm in arms}
        if len(used) > 1 and name not in _INCIDENTAL:
            raise InputError(f"This experiment's arms differ in {flag(name)}, so it can't be set for them all.")
        if _is_built_in(arms, name, value):
            raise InputError(f"This experiment makes its own phones, so {flag(name)} would have no effect.")
    return replace(study, arms=lambda size: [_changed_arm(arm, changes) for arm in study.arms(size)])


def changed_trial(changes: Mapping[str, Any]) -> Trial:
    """Give the first trial, with the text that the changes ask for."""
    return Trial(0, tuning=False)._replace(**{name: changes[name] for name in _OF_THE_TEXT if name in changes})


def _with_rivals(name: str) -> tuple[str, ...]:
    return next((rivals for rivals in RIVALS if name in rivals), (name,))


def _is_built_in(arms: list[Arm], name: str, value: Any) -> bool:
    usual, changed = changed_trial({}), changed_trial({name: value})
    if name == "availability":
        return any(arm.phones(usual).availability for arm in arms)
    return changed != usual and all(arm.phones(usual).texts == arm.phones(changed).texts for arm in arms)


def _changed_arm(arm: Arm, changes: Mapping[str, Any]) -> Arm:
    gone = {each for name in changes for each in _with_rivals(name)}
    settings = {name: value for name, value in arm.settings.items() if name not in gone}
    changed = replace(arm, settings=settings | {name: value for name, value in changes.items() if name != "corpus"})
    return replace(changed, rate=changes.get(rate_setting(changed), arm.rate))
