"""The checks of one setting against another."""

from collections.abc import Collection

from fedkeys.broker.client.address import parse_addresses
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol import limits
from fedkeys.broker.server.launch import LAUNCHERS
from fedkeys.config import Config
from fedkeys.config.options import LSTM_SETTINGS, in_groups
from fedkeys.config.settings import SCRIPT
from fedkeys.coordinator.plan import Plan
from fedkeys.errors import InputError, flag

# The settings that describe each built-in part, and mean nothing once it is replaced.
DESCRIBED_BY = {
    "selection": ["selection"],
    "server_step": ["server_optimizer"],
    "server_lr": ["server_lr", "server_decay"],
    "algorithm": ["algorithm"],
    "aggregate": ["aggregator", "trim"],
    "network": in_groups("Network"),
    "the LSTM": LSTM_SETTINGS,
    "texts": ["corpus", "person_column", "text_column", "encoding", "split", "tuning"],
    "availability": ["availability"],
}
_MOST_OVER_SELECTION = 2
_NOT_THE_MEAN = ["median", "trimmed-mean", "krum"]
_SEES_SINGLE_REPORTS = ["--defence clip", "--close buffered", *(f"--aggregator {name}" for name in _NOT_THE_MEAN)]
_UNACCOUNTED = {
    **dict.fromkeys(("--split iid", "--split skewed"), "spreads one person's text over several phones"),
    "--defence clip": "moves the clipping norm by what phones report",
    "--close buffered": "counts a report in a later round than the one that was allowed",
    **dict.fromkeys(("--correct steps", "--correct rates", "--correct both"), "reweighs reports by unnoised counts"),
    **{f"--aggregator {name}": "is no sum, and the noise is sized for one" for name in _NOT_THE_MEAN},
    "--selection freshest": "chooses phones by the length of their text",
    "--keep best": "chooses the model by unnoised scores",
}
_UNACCOUNTED_PARTS = {"weighting": "has no known bound", "aggregate": "is no sum", "selection": "sees unnoised figures"}


def refuse_unused(given: Config, replaced: Collection[str]) -> None:
    """Refuse a setting that describes a part which has been replaced."""
    for part in replaced:
        if unused := [name for name in DESCRIBED_BY.get(part, ()) if getattr(given, name) is not None]:
            raise InputError(f"The setting {unused[0]} would have no effect, since {part} is replaced. Leave it out.")


def check_broker(config: Config) -> None:
    """Refuse a bad URL before the settings are stored, since one with a password in it must never be."""
    if config.broker not in (None, "memory", *LAUNCHERS):
        parse_addresses(str(config.broker))


def check_combinations(config: Config, plan: Plan, parts: Collection[str], people: int | None) -> None:
    """Refuse settings that contradict each other, or that would undo masking or differential privacy."""
    if plan.buffered and plan.timing.pause:
        raise InputError("Phones work on from one buffered round into the next, so there can be no --pause.")
    _check_algorithm(config, plan)
    spelled = [f"{flag(name)} {value}" for name, value in config.given().items()]
    if config.secure:
        refused = [each for each in _SEES_SINGLE_REPORTS if each in spelled]
        if refused := [*refused, *(f"A replaced {part}" for part in ("weighting", "aggregate") if part in parts)]:
            raise InputError(f"{refused[0]} needs to see single reports, which --secure hides.")
        phones = config.devices or limits.PHONES
        if min(plan.wanted(phones), phones) < FEWEST_REPORTS:
            raise InputError(
                f"--secure unmasks no sum of fewer than {FEWEST_REPORTS} reports. Raise --cohort or --devices."
            )
        if plan.over_select > _MOST_OVER_SELECTION:
            raise InputError(
                f"--secure needs enough of the invited to report: --over-select can be {_MOST_OVER_SELECTION} at most."
            )
    if not config.is_private:
        if unused := [name for name in config.given() if name.startswith("dp_") and getattr(config, name)]:
            raise InputError(f"{flag(unused[0])} needs --dp-epsilon or --dp-noise.")
        return
    for setting in spelled:
        if why := _UNACCOUNTED.get(setting):
            raise InputError(f"{setting} {why}, so it can't go with differential privacy.")
    if config.target_accuracy:
        raise InputError("--target-accuracy stops by unnoised scores, so it can't go with differential privacy.")
    for part, why in _UNACCOUNTED_PARTS.items():
        if part in parts:
            raise InputError(f"A replaced {part} {why}, so it can't go with differential privacy.")
    if people and (config.devices or 0) > people:
        raise InputError(
            f"--devices {config.devices} copies the text of {people} people onto several phones each, "
            "so differential privacy would not protect them."
        )
    if config.dp_fleet and config.dp_fleet <= (config.devices or 0):
        raise InputError(f"--dp-fleet is for a larger fleet than the {config.devices} phones of this run.")
    if config.fraction and not config.devices:
        raise InputError("Differential privacy divides by a fixed cohort, so give --cohort and not --fraction.")


def _check_algorithm(config: Config, plan: Plan) -> None:
    name = "This algorithm" if plan.client_update == SCRIPT else f"--algorithm {config.algorithm}"
    if config.trim is not None and config.aggregator not in ("trimmed-mean", "krum"):
        raise InputError("--trim needs --aggregator trimmed-mean or krum.")
    if config.proximal and config.algorithm in ("scaffold", "fedper"):
        raise InputError(f"{name} has no proximal term. Leave --proximal out.")
    if plan.strategy.extra_shapes and config.secure:
        raise InputError(f"{name} has phones send extras, and the masks of --secure cover only the change.")
    if plan.strategy.extra_shapes and plan.strategy.defended:
        raise InputError(f"{name} has phones send extras, and --defence clip bounds only the change.")
    if plan.strategy.extra_shapes and config.is_private:
        raise InputError(f"{name} has phones send extras without noise, so it can't go with differential privacy.")
    if plan.strategy.broadcast and config.is_private:
        raise InputError(f"{name} makes its broadcast from unnoised counts, so it can't go with differential privacy.")
