"""The layers of defaults that depend on the fleet: on its size, its texts and its speed."""

import math
from statistics import median_low
from typing import Any

from fedkeys.algorithms import TUNED
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.transfers import encoded_size
from fedkeys.config.facts import Facts
from fedkeys.config.layers import Folded, Layer
from fedkeys.config.training import TIMED_SHARE, extra_shapes, network_for
from fedkeys.coordinator.plan import Cohort
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.errors import named
from fedkeys.models.public_start import is_trained
from fedkeys.models.weights import size_of

# Below this, the daily rhythm's quietest hour has fewer phones than a default round invites.
_SMALL_FLEET = 230
_SMALL_CORPUS_CHARS = 1_000_000
_PASSES, _FEWEST_ROUNDS, _SCORES = 12, 40, 20
_SECONDS_TO_COUNT = 60.0


def cohort_among(phones: int, values: Folded) -> int:
    """Give the reports that a round wants, whether they were given as a number or as a fraction."""
    return Cohort(values.cohort, values.fraction, phones).wanted()


def fleet(values: Folded, facts: Facts) -> Layer:
    """Give a phone to each person, with the daily rhythm unless they are too few for it."""
    if not facts.text_sizes:
        return {}
    devices = values.devices or len(facts.text_sizes)
    if values.availability or facts.parts.availability:
        return {"devices": devices}
    if devices < _SMALL_FLEET:
        values.notes.append(
            f"A fleet of {devices} is too small for the daily rhythm to keep a cohort online, so its phones are "
            f"always available. Use {named('availability', 'diurnal')} to have the rhythm anyway."
        )
    return {"devices": devices, "availability": "always" if devices < _SMALL_FLEET else "diurnal"}


def own_text(values: Folded, facts: Facts) -> Layer:
    """Hear everyone in a small group, and stop before their text is learned by heart."""
    if not (facts.simulated and facts.text_sizes) or values.corpus in BUILT_IN or not facts.trains(values):
        return {}
    layer: dict[str, Any] = {"keep": "best"}
    cohort, chars = cohort_among(values.devices, values), sum(facts.text_sizes)
    if values.devices <= cohort:  # or a slow phone's owner would never be heard
        layer["close"] = "deadline" if values.deadline else "all"
        layer["cohort"] = values.devices
    if chars >= _SMALL_CORPUS_CHARS:
        return layer
    trained = is_trained(values.init)
    if values.algorithm in TUNED:
        cap = math.inf if values.max_examples == "all" else values.max_examples * values.window
        a_phone = sum(min(size, cap) for size in facts.text_sizes) / len(facts.text_sizes)
        a_round, passes = a_phone * min(values.devices, cohort), _PASSES / 2 if trained else _PASSES
        layer["rounds"] = min(max(round(passes * chars / a_round), _FEWEST_ROUNDS), values.rounds)
    layer["eval_every"] = max(1, min(layer.get("rounds", math.inf), values.rounds) // _SCORES)
    if not (trained or values.resume):
        values.notes.append(
            f"{chars:,} characters are too few to learn a language from. Start from a trained model with "
            f"{named('init')}: give it `public` for English, or the folder of a plain `fedkeys run`."
        )
    return layer


def pace(values: Folded, facts: Facts) -> Layer:
    """Say how often a simulation scores everyone, and how long its rounds wait."""
    layer = {"eval_every": values.eval_every or max(25, values.rounds // 5)}
    if facts.simulated and facts.text_sizes and not values.deadline:
        layer["deadline"] = float(_deadline(values, facts)) if facts.trains(values) else _SECONDS_TO_COUNT
    return layer


def _deadline(values: Folded, facts: Facts) -> int:
    """Choose a deadline in simulated seconds: one that slow phones miss if work is capped, or else a patient one."""
    algorithm, shapes = facts.algorithm(values), network_for(values, facts).shapes
    capped, chars = values.max_examples != "all", max(facts.text_sizes)
    if capped:
        chars = min(chars, values.max_examples * values.window)
    size = encoded_size(size_of(shapes), Encoding(values.wire_precision)) + 4 * size_of(extra_shapes(algorithm, shapes))
    transfer = size / MEDIAN_PHONE.bytes_up_per_second + size / MEDIAN_PHONE.bytes_down_per_second
    speed = MEDIAN_PHONE.chars_per_second / algorithm.gradients_per_batch
    if values.close == "timed":
        training: float = values.epochs * min(chars, median_low(facts.text_sizes)) / speed
        return math.ceil(max(training / TIMED_SHARE, 10 * transfer, 5))
    typical: float = values.epochs * chars / speed + transfer
    return math.ceil(1.55 * typical + 2 if capped and values.close != "buffered" else 5 * typical + 60)
