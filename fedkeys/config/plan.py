"""From the settings to a coordinator's plan: its aggregator, its task, and how its rounds go."""

import math
from dataclasses import replace

from fedkeys.aggregators import AGGREGATORS
from fedkeys.aggregators.clipped import Clipped, Defended
from fedkeys.aggregators.held import Held
from fedkeys.aggregators.interface import Aggregator
from fedkeys.aggregators.masked import Masked
from fedkeys.aggregators.noised import Noised
from fedkeys.aggregators.sum import Decoded, Mean, Sum, Weighted
from fedkeys.algorithms import SELECTIONS, fedavg
from fedkeys.algorithms.checks import checked_selection
from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol import limits
from fedkeys.config.facts import Facts
from fedkeys.config.layers import Folded
from fedkeys.config.private import noise_for
from fedkeys.config.settings import SCRIPT
from fedkeys.config.training import FLEXIBLE_DEADLINE, network_for, training_for
from fedkeys.coordinator.plan import Cohort, Plan, Timing
from fedkeys.coordinator.tasks.counting import Counting
from fedkeys.coordinator.tasks.interface import RoundTask
from fedkeys.coordinator.tasks.training import Training
from fedkeys.coordinator.trust import Trust, Wary
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.errors import InputError, named
from fedkeys.models.lineage import OWN_TEXT
from fedkeys.tasks import DISCOVER

# In wall time messages get lost, so an unanswered invitation is repeated.
_RETRY_SECONDS = 2.0
_MOST_OVER_SELECTION = 2
_PARTS_OF_A_COUNT = ("task", "texts", "availability", "hardware", "selection")


def plan_for(values: Folded, facts: Facts) -> Plan:
    """Put a plan together, unless its parts can't go with each other."""
    cohort = Cohort(values.cohort, values.fraction, values.devices, values.over_select)
    task: RoundTask
    if facts.trains(values):
        algorithm = facts.algorithm(values)
        aggregator = _mean_for(values, facts, algorithm, cohort)
        network = network_for(values, facts)
        task = training_for(values, facts, algorithm, network, weighs=aggregator.weighs, exact=not aggregator.noise)
    else:
        algorithm = facts.parts.laid_over
        aggregator = _protected(Sum(), values, facts, cohort)
        task, cohort = _counting_for(values, facts), replace(cohort, group=values.group_size)
    plan = Plan(
        task=task,
        aggregator=aggregator,
        selection=checked_selection(algorithm.selection) if algorithm.selection else SELECTIONS[values.selection],
        trust=Trust() if facts.simulated else Wary(),
        cohort=cohort,
        timing=_timing(values, facts),
        rounds=values.rounds,
        seed=values.seed,
        wait_for_all=values.close == "all",
        buffered=values.close == "buffered",
    )
    if aggregator.masks:
        _check_masked(plan)
    if aggregator.noise:
        _check_noised(plan, values, facts)
    return plan


def people_of(values: Folded, facts: Facts) -> str | None:
    """Name whose text a run learns from, as far as it can know."""
    if not facts.simulated or facts.parts.texts:
        return None
    return str(values.corpus) if facts.has_built_in_corpus(values) else OWN_TEXT


def _counting_for(values: Folded, facts: Facts) -> Counting:
    if values.close not in ("deadline", "all"):
        raise InputError(f"{named('close', values.close)} is for training. A count has a deadline, or waits for all.")
    if idle := [name for name in facts.parts.names if name not in _PARTS_OF_A_COUNT]:
        raise InputError(f"{idle[0]} is for training, and would have no effect on a count. Leave it out.")
    task, name = facts.task(values), SCRIPT if facts.parts.task else values.task
    if name == DISCOVER:
        from fedkeys.tasks.discovery import first_ballot

        language = values.language or ("en" if people_of(values, facts) in BUILT_IN else "none")
        task = replace(task, start=first_ballot(language))
    return Counting(task, name)


def _mean_for(values: Folded, facts: Facts, algorithm: Algorithm, cohort: Cohort) -> Aggregator:
    """Wrap the aggregators that the settings ask for, from the inside out."""
    own = algorithm.aggregate
    aggregator = Held(own, "A replaced aggregate", weighs=True) if own else AGGREGATORS[values.aggregator](values)
    if algorithm.weighting:
        if not aggregator.weighs:
            raise InputError(f"{aggregator.name} ignores weights, so a replaced weighting would have no effect.")
        aggregator = Weighted(aggregator, algorithm.weighting)
    if algorithm.decode:
        aggregator = Decoded(aggregator, algorithm.decode)
    if values.defence == "clip":
        aggregator = Defended(aggregator)
    aggregator = _protected(aggregator, values, facts, cohort)
    if values.clip_norm is not None:
        aggregator = Clipped(aggregator, values.clip_norm)
    return Mean(aggregator)


def _protected(aggregator: Aggregator, values: Folded, facts: Facts, cohort: Cohort) -> Aggregator:
    if values.secure:
        aggregator = Masked(aggregator)
    if not (values.dp_epsilon or values.dp_noise):
        return aggregator
    trains = facts.trains(values)
    noise = noise_for(values, cohort.wanted(), values.clip_norm if trains else 1.0)  # a count travels as shares of 1
    return Noised(aggregator, replace(noise, people=people_of(values, facts), correlated=trains))


def _timing(values: Folded, facts: Facts) -> Timing:
    deadline = math.inf if values.close == "all" else values.deadline
    pause = 0.0 if values.close == "buffered" else values.pause
    if facts.simulated:
        return Timing(deadline, pause)
    return Timing(deadline or FLEXIBLE_DEADLINE, pause, retry=_RETRY_SECONDS, flexible=not deadline)


def _check_masked(plan: Plan) -> None:
    secure, phones = named("secure", True), plan.cohort.fleet or limits.PHONES
    if plan.buffered:
        raise InputError(f"{named('close', 'buffered')} needs to see single reports, which {secure} hides.")
    if min(plan.cohort.wanted(phones), phones) < FEWEST_REPORTS:
        advice = f"Raise {named('cohort')} or {named('devices')}."
        raise InputError(f"{secure} unmasks no sum of fewer than {FEWEST_REPORTS} reports. {advice}")
    if plan.cohort.over_select > _MOST_OVER_SELECTION:
        advice = f"{named('over_select')} can be {_MOST_OVER_SELECTION} at most."
        raise InputError(f"{secure} needs enough of the invited to report: {advice}")


def _check_noised(plan: Plan, values: Folded, facts: Facts) -> None:
    """Allow only what ε accounts for. A choice that is added later is refused until it is allowed here."""

    def require(allowed: object, what: str, why: str) -> None:
        if not allowed:
            raise InputError(f"{what} {why}, so it can't go with differential privacy.")

    def spelled(name: str) -> str:
        return f"A replaced {name}" if name in facts.parts.names else named(name, values.peek(name))

    require(values.close in ("deadline", "all", "timed"), spelled("close"), "counts a report in a later round")
    require(plan.selection is fedavg.at_random, spelled("selection"), "chooses phones by unnoised figures")
    require(values.peek("keep") == "last", spelled("keep"), "chooses the model by unnoised scores")
    require(not values.peek("target_accuracy"), named("target_accuracy"), "stops by unnoised scores")
    require(values.peek("split") == "person", spelled("split"), "spreads one person's text over several phones")
    if people := len(facts.text_sizes):
        require(values.devices <= people, spelled("devices"), f"copies the text of {people} people onto more phones")
        if values.dp_fleet and values.dp_fleet <= values.devices:
            raise InputError(f"{named('dp_fleet')} is for a larger fleet than the {values.devices} phones of this run.")
    if isinstance(plan.task, Training):
        require(facts.simulated or values.cohort, named("fraction"), "leaves the cohort to whoever checks in")
        bounded = plan.task.algorithm.extras_bound or not plan.task.extras
        require(bounded, "This algorithm", "has phones send extras and states no extras_bound")
