"""The layers of defaults for differential privacy: a start from public text, and rounds and steps that bear noise."""

import math
from typing import Any

from fedkeys.aggregators.privacy.accounting import Noise, gaussian_deviation
from fedkeys.aggregators.privacy.participation import Limits
from fedkeys.algorithms import TUNED
from fedkeys.config.facts import Facts
from fedkeys.config.file import is_a_runs_own
from fedkeys.config.layers import Folded, Layer
from fedkeys.config.suited import cohort_among
from fedkeys.errors import named
from fedkeys.models.public_start import LANGUAGE, Start, is_trained
from fedkeys.models.weights import Architecture

# For a coordinator on its own, which can't know its fleet.
_PHONES_PER_COHORT = 20
# A run's signal is its number of phones over the deviation of the one Gaussian that spends its ε. With 635 phones at
# ε = 8 it is about 1,000, which is where the recipe for a weak signal was tuned.
_TUNED_SIGNAL, _STRONG_SIGNAL = 1_000, 200_000
_WEAK: Layer = {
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
_STRONG: Layer = {"rounds": 200, "clip_norm": 0.25, "server_lr": 0.02}
# Under the daily rhythm, about this many cohorts make a fleet, and it takes this long for other phones to come.
_SMALL_COHORTS, LONG_PAUSE = 32, 4 * 3_600.0


def public_start(values: Folded, facts: Facts) -> Layer:
    """Start a new private run from the public start, if it trains the standard network on English."""
    if not (values.given.is_private and facts.trains(values)) or values.init or is_a_runs_own(values.given):
        return {}
    if not facts.has_lstm(values) or Architecture(values.embedding, values.hidden, values.layers) != Architecture():
        return {}
    # Nothing is guessed from the text itself, which must not steer a private run.
    if values.language == LANGUAGE or (facts.has_built_in_corpus(values) and values.language in (None, "none")):
        return {"init": Start.PUBLIC}
    if not values.language:
        advice = f"If the phones' text is English, add {named('init', 'public')}."
        values.notes.append(f"From nothing, a private run learns little. {advice}")
    return {}


def noise(values: Folded, facts: Facts) -> Layer:
    """Clip reports, and choose nothing by what they say."""
    if not values.given.is_private:
        return {}
    layer = {"clip_norm": 0.3, "selection": "random", "keep": "last"}
    # Any bound on the weight of uncapped work would be far above most, and waste the noise.
    return layer | ({"weighting": "uniform"} if values.max_examples == "all" else {})


def recipe(values: Folded, facts: Facts) -> Layer:
    """Give what a new private run of `tuned` needs to improve a trained model."""
    is_new = values.given.is_private and not is_a_runs_own(values.given)
    if not (is_new and is_trained(values.init) and values.algorithm in TUNED and _knows_fleet(values, facts)):
        return {}
    phones, always_online = values.devices, values.availability == "always"
    deviation = values.dp_noise or gaussian_deviation(values.dp_epsilon, values.dp_delta)
    signal = (values.dp_fleet or _fleet_size(values)) / deviation
    steps = _STRONG if signal >= _STRONG_SIGNAL else _WEAK
    cohorts = _SMALL_COHORTS if phones else _PHONES_PER_COHORT
    if always_online and steps is _WEAK:
        cohorts = _ROUNDS
    passes = max(1, math.sqrt(signal / _TUNED_SIGNAL))
    layer: dict[str, Any] = {"rounds": min(round(passes * cohorts), _MOST_ROUNDS), "weighting": "uniform", **steps}
    if phones and values.cohort:
        layer["cohort"] = min(phones, max(phones // cohorts, values.cohort))
    if phones and not (values.given.close or values.deadline):  # a late report would be missed more than the time
        layer |= {"close": "all", "over_select": 1.0}
    if phones and not always_online:
        layer["pause"] = LONG_PAUSE
    if values.origin("server_optimizer") != "algorithm":  # the recipe's rate is for its own optimiser
        layer.pop("server_lr", None)
    return layer


def limits(values: Folded, facts: Facts) -> Layer:
    """Say how often a phone may count."""
    if not (values.given.is_private and facts.trains(values) and _knows_fleet(values, facts)):
        return {}
    fleet = _fleet_size(values)
    cohort = cohort_among(fleet, values)
    usual = Limits.for_fleet(values.rounds, cohort, fleet)
    layer = {"dp_times": usual.times, "dp_gap": usual.separation}
    if values.by_origin["recipe for noise"] and values.availability == "always":
        # Every phone can come its even share of times, and more would cost noise.
        layer["dp_times"] = math.ceil(values.rounds * cohort / fleet)
    return layer


def rate(values: Folded, facts: Facts) -> Layer:
    """Choose the recipe's rate for a plain server step. It falls with the noise, so that no ε ruins the start."""
    if not values.by_origin["recipe for noise"] or values.server_optimizer != "sgd" or values.given.server_lr:
        return {}
    asked = noise_for(values, cohort_among(_fleet_size(values), values), values.clip_norm)
    guarantee = asked.guarantee()
    in_the_sums = asked.scale * guarantee.noise_multiplier * guarantee.correlation.error(values.rounds)
    # The whole way that the model may go depends on the noise for each round's signal, and the rounds share it.
    rounds = values.rounds / _ROUNDS
    share = (rounds * _BEARABLE_NOISE / (in_the_sums / asked.cohort)) ** 1.5 / rounds
    return {"server_lr": float(f"{_STEP * min(1, share) / asked.clip_norm:.2g}")}


def noise_for(values: Folded, cohort: int, clip_norm: float) -> Noise:
    """Describe the noise that the settings ask for."""
    allowed = Limits(values.rounds, values.dp_times, values.dp_gap)
    scale = values.devices / values.dp_fleet if values.dp_fleet and values.devices else 1.0
    amount = (values.dp_epsilon, values.dp_noise, values.dp_delta)
    return Noise(*amount, clip_norm, allowed, cohort, repeatable=bool(values.dp_repeatable), scale=scale)


def _knows_fleet(values: Folded, facts: Facts) -> bool:
    """Tell whether as much is known of the fleet as ever will be."""
    return bool(facts.text_sizes) or not facts.simulated


def _fleet_size(values: Folded) -> int:
    return int(values.devices or _PHONES_PER_COHORT * (values.cohort or 1))
