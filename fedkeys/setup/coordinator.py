"""Turn settings into a coordinator's plan and a fleet of phones."""

import math
from dataclasses import replace
from statistics import median_low
from typing import Any

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.tensors import encoded_size
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config import Config
from fedkeys.config.settings import settled
from fedkeys.coordinator.algorithm.corrections import Corrections
from fedkeys.coordinator.algorithm.selection import SELECTIONS
from fedkeys.coordinator.algorithm.server_step import SERVER_STEPS, rate_schedule
from fedkeys.coordinator.plan import Algorithm, Plan, Timing
from fedkeys.device_sim.data.corpora import load_corpus
from fedkeys.device_sim.data.text import PhoneText, Population, phone_texts
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.errors import InputError
from fedkeys.models.weights import Shapes, size_of

# Of the deadline. The rest is for the download and the upload.
_TIMED_SHARE = 2 / 3


def local_work(config: Config) -> LocalWork:
    max_examples = None if config.max_examples == "all" else config.max_examples
    return LocalWork(
        learning_rate=settled(config.client_lr),
        epochs=settled(config.epochs),
        batch_size=None if config.batch_size == "all" else config.batch_size,
        window=settled(config.window),
        packed=config.examples == "windows",
        max_examples=max_examples,
        max_scored=max_examples and max(200, max_examples * settled(config.window) // 8),
        clip=config.gradient_clip or None,
        proximal=settled(config.proximal),
        seconds=_TIMED_SHARE * config.deadline if config.close == "timed" and config.deadline else None,
    )


def plan_for(config: Config, timing: Timing, fleet_size: int | None = None, **parts: Any) -> Plan:
    """`parts` replace the algorithm's, by name."""
    work, vary = local_work(config), parts.pop("local_work", lambda _round, work: work)
    algorithm = Algorithm(
        selection=SELECTIONS[settled(config.selection)],
        local_work=lambda number: vary(number, work),
        max_weight=1 if config.weighting == "uniform" else limits.REPORT_WEIGHT,
        corrections=Corrections(config.correct in ("steps", "both"), config.correct in ("rates", "both")),
        server_step=SERVER_STEPS[settled(config.server_optimizer)],
        server_lr=rate_schedule(settled(config.server_lr), settled(config.rounds), settled(config.server_decay)),
        weight_decay=settled(config.weight_decay),
        averaging=settled(config.averaging),
        max_norm=config.clip_norm or limits.REPORT_NORM,
        defended=config.defence == "clip",
    )
    if config.close == "buffered" and config.pause:
        raise InputError("Phones work on from one buffered round into the next, so there can be no --pause.")
    wait_for_all = config.close == "all"
    return Plan(
        rounds=settled(config.rounds),
        timing=replace(timing, deadline=math.inf) if wait_for_all else timing,
        algorithm=replace(algorithm, **parts),
        cohort=config.cohort,
        fraction=config.fraction,
        fleet_size=fleet_size,
        over_select=settled(config.over_select),
        wait_for_all=wait_for_all,
        secure=bool(config.secure),
        buffered=config.close == "buffered",
        encoding=Encoding(settled(config.wire_precision)),
        seed=settled(config.seed),
    )


def usual_deadline(config: Config, texts: list[PhoneText], shapes: Shapes) -> float:
    """In simulated seconds. Capped work gets a deadline that slow phones miss; the textbook's waits for them."""
    work, longest = local_work(config), max(text.training_chars for text in texts)
    chars = min(longest, work.max_examples * work.window) if work.max_examples else longest
    size = encoded_size(size_of(shapes), Encoding(settled(config.wire_precision)))
    transfer = size / MEDIAN_PHONE.bytes_up_per_second + size / MEDIAN_PHONE.bytes_down_per_second
    typical = work.epochs * chars / MEDIAN_PHONE.chars_per_second + transfer
    if config.close == "timed":
        chars = min(chars, median_low(text.training_chars for text in texts))
        return float(
            math.ceil(max(work.epochs * chars / MEDIAN_PHONE.chars_per_second / _TIMED_SHARE, 10 * transfer, 5))
        )
    return float(
        math.ceil(1.55 * typical + 2 if work.max_examples and config.close != "buffered" else 5 * typical + 60)
    )


def population_for(config: Config) -> Population:
    population = Population.of(
        load_corpus(
            str(config.corpus),
            person_column=config.person_column,
            text_column=config.text_column,
            encoding=config.encoding,
        )
    )
    return population.for_tuning() if config.tuning else population


def texts_for(config: Config) -> list[PhoneText]:
    return phone_texts(population_for(config), config.devices, settled(config.split), settled(config.seed))
