"""What suits differential privacy: a start from public text, and rounds and steps that bear the noise."""

import math
from dataclasses import replace

from fedkeys.config.defaults import Values, is_resolved, with_defaults
from fedkeys.config.options import Config
from fedkeys.config.parts import Parts
from fedkeys.config.suited import Note
from fedkeys.coordinator.privacy.accounting import gaussian_deviation
from fedkeys.coordinator.privacy.noise import Noise
from fedkeys.coordinator.privacy.participation import Limits
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.models.public_start import LANGUAGE, Start, is_trained
from fedkeys.models.weights import Architecture

# For a coordinator on its own, which can't know its fleet.
_PHONES_PER_COHORT = 20
# A run's signal is its number of phones over the deviation of the one Gaussian that spends its ε. With 635 phones at
# ε = 8 it is about 1,000, which is where the recipe for a weak signal was tuned.
_TUNED_SIGNAL, _STRONG_SIGNAL = 1_000, 200_000
_WEAK: Values = {
    "window": 100,
    "batch_size": 4,
    "max_examples": 24,
    "client_lr": 2.0,
    "clip_norm": 1.2,
    "server_optimizer": "sgd",
    "server_decay": 0.3,
    "averaging": 0.0,
}
_ROUNDS, _MOST_ROUNDS = 12, 100
# How far a round moves the model if its reports agree, and the noise in the final model up to which that pays.
_STEP, _BEARABLE_NOISE = 1.44, 0.022
# Muon lengthens weak directions, so it needs them to stand out from the noise.
_STRONG: Values = {"rounds": 200, "clip_norm": 0.25, "server_lr": 0.02}
# Under the daily rhythm, about this many cohorts make a fleet, and it takes this long for other phones to come.
_SMALL_COHORTS, _LONG_PAUSE = 32, 4 * 3_600.0


def with_public_start(given: Config, parts: Parts, note: Note, *, simulated: bool) -> Config:
    """Start a new private run from the public start, if it trains the standard network on English."""
    if not given.is_private or given.init or is_resolved(given) or parts.network:
        return given
    values = with_defaults(given).given()
    if Architecture(values["embedding"], values["hidden"], values["layers"]) != Architecture():
        return given
    # Nothing is guessed from the text itself, which must not steer a private run.
    built_in = simulated and not parts.texts and values["corpus"] in BUILT_IN
    if given.language == LANGUAGE or (built_in and given.language in (None, "none")):
        return replace(given, init=Start.PUBLIC)
    if not given.language:
        note("From nothing, a private run learns little. If the phones' text is English, add --init public.")
    return given


def suited_to_noise(given: Config, phones: int | None, *, always_online: bool = False) -> Config:
    """Add what a new private run of `tuned` needs to improve a trained model. A coordinator knows of no `phones`."""
    usual = with_defaults(given).given()
    if not (given.is_private and is_trained(given.init) and usual["algorithm"] == "tuned") or is_resolved(given):
        return given
    deviation = given.dp_noise or gaussian_deviation(usual["dp_epsilon"], usual["dp_delta"])
    fleet = phones or _PHONES_PER_COHORT * usual.get("cohort", 1)
    signal = (given.dp_fleet or fleet) / deviation
    recipe = _STRONG if signal >= _STRONG_SIGNAL else _WEAK
    cohorts = _ROUNDS if always_online and recipe is _WEAK else _SMALL_COHORTS if phones else _PHONES_PER_COHORT
    passes = max(1, math.sqrt(signal / _TUNED_SIGNAL))
    values: Values = {"rounds": min(round(passes * cohorts), _MOST_ROUNDS), "weighting": "uniform"} | recipe
    if phones and not given.fraction:
        values["cohort"] = min(phones, max(phones // cohorts, usual["cohort"]))
    if phones and not (given.close or given.deadline):  # a report that came late would be missed more than the time
        values |= {"close": "all", "over_select": 1.0}
    if phones and not always_online and given.close != "buffered":
        values["pause"] = _LONG_PAUSE
    if given.server_optimizer:  # the recipe's rate is for its own optimiser
        values.pop("server_lr", None)
    suited = Config(**values | given.given())
    cohort = suited.cohort or max(1, round(fleet * (given.fraction or 1 / _PHONES_PER_COHORT)))
    if always_online and not given.dp_times:  # every phone can come its even share of times, and more would cost noise
        suited = replace(suited, dp_times=math.ceil(with_defaults(suited).given()["rounds"] * cohort / fleet))
    if suited.server_optimizer == "sgd" and not given.server_lr:
        suited = replace(suited, server_lr=_bearable_rate(with_defaults(suited).given(), cohort, phones))
    return suited


def _bearable_rate(values: Values, cohort: int, phones: int | None) -> float:
    """Choose a rate for the plain server step. It falls with the noise, so that no ε ruins the starting model."""
    noise = noise_for(values, cohort, phones)
    guarantee = noise.guarantee(None)
    in_the_model = noise.scale * guarantee.noise_multiplier * guarantee.correlation.error(values["rounds"]) / cohort
    # The whole way that the model may go depends on the noise for each round's signal, and the rounds share it.
    rounds = values["rounds"] / _ROUNDS
    share = (rounds * _BEARABLE_NOISE / in_the_model) ** 1.5 / rounds
    return float(f"{_STEP * min(1, share) / noise.clip_norm:.2g}")


def noise_for(values: Values, cohort: int, phones: int | None) -> Noise:
    """Describe the noise of a private run, with the usual limits on taking part where none are given."""
    usual = Limits.for_fleet(values["rounds"], cohort, phones or _PHONES_PER_COHORT * cohort)
    allowed = Limits(usual.rounds, values.get("dp_times", usual.times), values.get("dp_gap", usual.separation))
    epsilon, multiplier, repeatable = map(values.get, ("dp_epsilon", "dp_noise", "dp_repeatable"))
    scale = phones / values["dp_fleet"] if phones and "dp_fleet" in values else 1.0
    return Noise(epsilon, multiplier, values["dp_delta"], values["clip_norm"], allowed, bool(repeatable), scale)
