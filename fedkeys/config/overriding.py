"""Lay flags over the settings of a file. A run's own file spells out its defaults, which must give way to new ones."""

from typing import Any

from fedkeys.config.defaults import fold
from fedkeys.config.facts import Facts
from fedkeys.config.file import is_a_runs_own, is_a_simulations
from fedkeys.config.options import RIVALS, Config
from fedkeys.config.resolve import unread_in
from fedkeys.models.public_start import Start

_LIMITS = ("dp_times", "dp_gap")
# These defaults depended on the corpus, which isn't at hand, so it can't be seen whether a file has them.
_FOLLOWS_FROM = {
    "corpus": ("devices", "keep", "language", "person_column", "text_column", "encoding", *_LIMITS),
    "server_optimizer": ("server_lr",),
    "network": ("kernel", "train_precision"),
    **dict.fromkeys(("preset", "algorithm", "close"), ("deadline",)),
    **dict.fromkeys(("rounds", "cohort", "fraction", "devices"), _LIMITS),
}


def overridden(base: Config, flags: Config, *, simulated: bool = True) -> Config:
    """Give the settings of a file, changed by the flags."""
    values, given = base.given(), flags.given()
    for rivals in RIVALS:
        if given.keys() & rivals:
            values = {name: value for name, value in values.items() if name in given or name not in rivals}
    if not is_a_runs_own(base):
        return Config(**values | given)
    if base.is_private or flags.is_private:  # a stored run gets no public start unasked
        values.setdefault("init", Start.NONE)
    was_simulated = is_a_simulations(base)
    changed = {name for name, value in given.items() if value != values.get(name)}
    stale = {name for cause in changed for name in _FOLLOWS_FROM.get(cause, ())}
    if flags.is_private and not base.is_private:  # noise has a recipe of its own
        usual = fold(base, Facts(simulated=was_simulated)).usual
        stale |= {"keep", "deadline", *(name for name, value in values.items() if value == usual[name])}
    if simulated != was_simulated:  # the seconds and the broker of one mean nothing to the other
        stale |= {"pause", "deadline", "broker", "defence"}
    values = {name: value for name, value in values.items() if name not in stale}
    values = _without_outdated_defaults(base, values, given, Facts(simulated=was_simulated))
    in_vain = unread_in(Config(**values | given), Facts(simulated=simulated))
    return Config(**{name: value for name, value in values.items() if name not in in_vain} | given)


def _without_outdated_defaults(
    base: Config, values: dict[str, Any], given: dict[str, Any], facts: Facts
) -> dict[str, Any]:
    """Drop each value that was its default, where the flags now bring another. That may change further defaults."""
    before = fold(base, facts).usual
    while True:
        after = fold(Config(**values | given), facts).usual
        outdated = [name for name, value in values.items() if value == before[name] != after[name]]
        if not outdated:
            return values
        values = {name: value for name, value in values.items() if name not in outdated}
