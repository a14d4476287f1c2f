"""Fold the layers, sort the values into groups, and refuse whatever was given and then read by nothing."""

from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import replace

from fedkeys.config.defaults import fold
from fedkeys.config.facts import Facts
from fedkeys.config.layers import Folded, asked_in
from fedkeys.config.options import SETTINGS, Config, in_groups
from fedkeys.config.parts import Parts
from fedkeys.config.plan import people_of, plan_for
from fedkeys.config.settings import (
    SCRIPT,
    BrokerSettings,
    CorpusSettings,
    FleetSettings,
    ModelSettings,
    Settings,
    WorkerSettings,
)
from fedkeys.config.training import network_for, suspects
from fedkeys.device_sim.training.engine import INTEGERS, Engine
from fedkeys.errors import InputError, named
from fedkeys.importing import refuse_recorded

# The folder and the screen read these in every run.
_ALWAYS_READ = ("out", "resume", "preset", "language")


def resolve(given: Config, facts: Facts) -> Settings:
    """Resolve the settings of `fedkeys run` or `fedkeys coordinator`."""
    values = fold(given, facts)
    settings = _settings(values, facts)
    if not given.resume:  # earlier releases stored settings that nothing read
        refuse_unread(values, facts)
    return settings


def unread_in(given: Config, facts: Facts) -> list[str]:
    """Name the given settings that would have no effect."""
    values = fold(given, facts)
    _settings(values, facts)
    return values.unread()


def only_for_others(runs: Sequence[tuple[Config, Parts]], asked: Set[str]) -> list[set[str]]:
    """Name the settings to take from each run. One that was `asked` for and none reads stays, to be refused."""
    unread, read = [set[str]() for _ in runs], set[str]()
    for (given, parts), names in zip(runs, unread, strict=True):
        with suppress(InputError):  # it fails alone, when its turn comes
            names.update(unread_in(given, Facts(parts)))
            read |= set(asked_in(given)) - names
    return [names - (asked - read) for names in unread]


def refuse_unread(values: Folded, facts: Facts) -> None:
    for name in values.unread():
        why = f"It applies only {SETTINGS[name].applies}" if SETTINGS[name].applies else "Nothing in this run reads it"
        if facts.parts.names:
            why += f", and the script replaces {' and '.join(facts.parts.names)}"
        raise InputError(f"{named(name)} would have no effect. {why}. Leave it out.")


def resolve_broker(given: Config) -> BrokerSettings:
    """Resolve the connection of a command that joins a run."""
    return broker_for(fold(given, Facts(simulated=False)))


def resolve_fleet(
    given: Config, text_sizes: list[int], note: Callable[[str], None]
) -> tuple[FleetSettings, WorkerSettings]:
    """Resolve the phones of `fedkeys spawn`."""
    facts = Facts(simulated=False, text_sizes=text_sizes)
    # The coordinator chooses the wire later, so the precision must suit the finer one.
    values = fold(replace(given, wire_precision="fp32"), facts)
    values.read.add("wire_precision")
    broker_for(values)
    corpus_for(values, facts)
    groups = fleet_for(values, facts), workers_for(values, facts)
    refuse_unread(values, facts)
    for each in values.notes:
        note(each)
    return groups


def broker_for(values: Folded) -> BrokerSettings:
    login = {name: getattr(values, name) for name in in_groups("Login")} if "://" in values.broker else {}
    return BrokerSettings(values.broker, values.run_id, **login)


def corpus_for(values: Folded, facts: Facts) -> CorpusSettings:
    reading = () if facts.has_built_in_corpus(values) else (values.person_column, values.text_column, values.encoding)
    return CorpusSettings(values.corpus, values.split, values.tuning, *reading)


def fleet_for(values: Folded, facts: Facts) -> FleetSettings:
    parts, trains = facts.parts, facts.trains(values)
    faulty_rate = values.faulty_rate if trains else 0.0
    return FleetSettings(
        devices=values.devices,
        seed=values.seed,
        dropout_rate=values.dropout_rate,
        faulty_rate=faulty_rate,
        fault=values.fault if faulty_rate else None,
        availability=None if parts.availability else values.availability,
        algorithm=values.algorithm if trains and not parts.algorithm else None,
        network=values.network if trains and not parts.network else None,
        task=None if trains or parts.task else values.task,
    )


def workers_for(values: Folded, facts: Facts) -> WorkerSettings:
    """Give what is asked to train. It depends on no text, so workers can start while the corpus is read."""
    parts, on_ray = facts.parts, isinstance(values.workers, str)
    if on_ray and (parts.network or parts.on_phones):
        if parts.laid_over.loss:
            raise InputError("Ray's workers must import your loss. Put it in an Algorithm, and name that.")
        name = "network" if parts.network else "task" if parts.task else "algorithm"
        raise InputError(f"Ray's workers must import your {name}. Name it as Config({name}='module:name').")
    if not facts.trains(values):
        return WorkerSettings(values.workers, Engine("torch"))
    kernel = values.usual["kernel"] if values.kernel == "auto" else values.kernel
    precision = values.usual["train_precision"] if values.train_precision == "auto" else values.train_precision
    if facts.needs_torch(values) and (kernel == "native" or precision in INTEGERS):
        raise InputError(
            "A network or a loss of your own trains with torch, not with the native kernel or its integers."
        )
    cuda = named("train_on", "cuda")
    if values.train_on == "cuda" and kernel == "native":
        raise InputError(f"{named('kernel', 'native')} runs on the CPU, so it can't go with {cuda}.")
    if values.train_on == "cuda" and on_ray:
        raise InputError(f"Ray's workers train on CPUs, so {cuda} takes a number of {named('workers')}.")
    return WorkerSettings(values.workers, Engine(kernel, precision, values.train_on))


def _settings(values: Folded, facts: Facts) -> Settings:
    parts, trains = facts.parts, facts.trains(values)
    if trains and not parts.algorithm:
        refuse_recorded("algorithm", values.algorithm)
    plan, broker, people = plan_for(values, facts), broker_for(values), people_of(values, facts)
    model = _model_for(values, facts) if trains else None
    fleet = fleet_for(values, facts) if facts.simulated else None
    if facts.simulated:
        workers_for(values, facts)
        if not parts.texts:
            corpus_for(values, facts)
    name = SCRIPT if parts.algorithm or parts.task else values.algorithm if trains else values.task
    values.read.update(_ALWAYS_READ)
    stored = {name: values.peek(name) for name in [*values.read, *values.given.given()]}
    if facts.engine and trains:
        stored |= {"kernel": facts.engine.kernel, "train_precision": facts.engine.precision}
    return Settings(
        plan=plan,
        broker=broker,
        model=model,
        fleet=fleet,
        name=name,
        replaced=parts.names,
        people=people,
        stored=Config(**stored),
        origins={name: values.origin(name) for name in stored},
        read=frozenset(values.read),
        notes=values.notes,
    )


def _model_for(values: Folded, facts: Facts) -> ModelSettings:
    keep, eval_every = (values.keep, values.eval_every) if facts.simulated else ("last", None)
    network = network_for(values, facts)
    return ModelSettings(network, values.init, values.target_accuracy, keep, eval_every, suspects(values, facts))
