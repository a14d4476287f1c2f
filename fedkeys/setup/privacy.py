"""From the privacy settings to a private run: what they rule out, and the limits that they set."""

from collections.abc import Collection
from dataclasses import replace

from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.config import Config
from fedkeys.config.settings import flag
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.privacy.participation import Limits
from fedkeys.errors import InputError

# For a coordinator on its own, which can't know its fleet.
_PHONES_PER_COHORT = 20

_MOST_OVER_SELECTION = 2
_SEES_SINGLE_REPORTS = {"defence": ["clip"], "close": ["buffered"]}
_UNACCOUNTED = {
    **dict.fromkeys(("--split iid", "--split skewed"), "spreads one person's text over several phones"),
    "--defence clip": "moves the clipping norm by what phones report",
    "--close buffered": "counts a report in a later round than the one that was allowed",
    **dict.fromkeys(("--correct steps", "--correct rates", "--correct both"), "reweighs reports by unnoised counts"),
    "--selection freshest": "chooses phones by the length of their text",
    "--keep best": "chooses the model by unnoised scores",
}


def check_privacy(config: Config, plan: Plan, parts: Collection[str] = (), people: int | None = None) -> None:
    if config.secure:
        refused = [
            f"{flag(k)} {v}" for k, values in _SEES_SINGLE_REPORTS.items() if (v := getattr(config, k)) in values
        ]
        if refused := [*refused, *(["A replaced weighting"] if "weighting" in parts else [])]:
            raise InputError(f"{refused[0]} needs to see single reports, which --secure hides.")
        if min(plan.wanted(config.devices or 1_000_000), config.devices or FEWEST_REPORTS) < FEWEST_REPORTS:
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
    for name, value in config.given().items():
        if why := _UNACCOUNTED.get(f"{flag(name)} {value}"):
            raise InputError(f"{flag(name)} {value} {why}, so it can't go with differential privacy.")
    if config.target_accuracy:
        raise InputError("--target-accuracy stops by unnoised scores, so it can't go with differential privacy.")
    if "weighting" in parts:
        raise InputError("A replaced weighting has no known bound, so it can't go with differential privacy.")
    if "selection" in parts:
        raise InputError("A replaced selection sees unnoised figures, so it can't go with differential privacy.")
    if people and (config.devices or 0) > people:
        raise InputError(
            f"--devices {config.devices} copies the text of {people} people onto several phones each, "
            "so differential privacy would not protect them."
        )
    if config.fraction and not config.devices:
        raise InputError("Differential privacy divides by a fixed cohort, so give --cohort and not --fraction.")


def with_limits(config: Config, plan: Plan) -> Config:
    if not config.is_private:
        return config
    cohort = plan.wanted(0)
    usual = Limits.for_fleet(plan.rounds, cohort, config.devices or _PHONES_PER_COHORT * cohort)
    return replace(config, dp_times=config.dp_times or usual.times, dp_gap=config.dp_gap or usual.separation)
