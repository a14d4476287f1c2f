"""Turn what a person gave into complete settings, in one ordered pass for each command that runs something."""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar, get_type_hints

from msgspec.structs import asdict

from fedkeys.algorithms import SELECTIONS, SERVER_STEPS, aggregator, algorithm_named, runs_on_any_phone
from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.client.address import DEFAULT_URL
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config import Config
from fedkeys.config.checks import DESCRIBED_BY, check_combinations, refuse_unused
from fedkeys.config.defaults import FOR_COORDINATOR, Values, defaults_of, with_defaults
from fedkeys.config.options import COORDINATOR_SETTINGS
from fedkeys.config.parts import Parts, checked_broadcast, checked_shapes
from fedkeys.config.private import noise_for, suited_to_noise, with_public_start
from fedkeys.config.settings import (
    SCRIPT,
    BrokerSettings,
    FleetSettings,
    RunSettings,
    Settings,
    SimulationSettings,
    WorkerSettings,
)
from fedkeys.config.suited import TIMED_SHARE, Note, suited_to_texts, usual_availability, usual_deadline
from fedkeys.coordinator.global_model import rate_schedule
from fedkeys.coordinator.plan import Plan, Strategy, Timing
from fedkeys.corpora.corpora import Corpus, load_corpus
from fedkeys.corpora.fingerprint import Fingerprint
from fedkeys.corpora.text import PhoneText, Population, phone_texts
from fedkeys.device_sim.training.engine import Engine, usable_engine
from fedkeys.device_sim.training.model_spec import LstmSpec, ModelSpec
from fedkeys.device_sim.training.own_code import network_named
from fedkeys.errors import InputError, flag
from fedkeys.importing import is_import_name
from fedkeys.models.public_start import Start, starting_weights
from fedkeys.models.weights import Architecture, Shapes, load_weights

T = TypeVar("T")
DEFAULT_RUN_ID = "default"
# In wall time messages get lost, so an unanswered invitation is repeated.
_RETRY_SECONDS = 2.0


class _Code(NamedTuple):
    """The code that a run uses, whether it is built in, imported or a script's."""

    name: str
    algorithm: Algorithm
    parts: Parts
    by_script: tuple[str, ...]
    replaced: set[str]
    """By the script or by what was imported."""


def resolve_simulation(
    given: Config, parts: Parts, workers: WorkerSettings, note: Note
) -> tuple[SimulationSettings, list[PhoneText]]:
    """Resolve the settings of `fedkeys run`. Some defaults depend on the phones' texts, so it reads them too."""
    given = replace(given, kernel=workers.engine.kernel, train_precision=workers.engine.precision)
    given, code = _with_code(given, parts)
    given = with_public_start(given, code.parts, note, simulated=True)
    corpus = None if parts.texts else _corpus_for(given)
    texts, own = parts.texts or texts_for(given, corpus), defaults_of(parts.algorithm) if parts.algorithm else {}
    devices = given.devices or len(texts)
    if not parts.availability:  # a preset may have its own
        given = replace(given, availability=with_defaults(given).availability or usual_availability(devices, note))
    given = suited_to_noise(given, devices, always_online=given.availability == "always")
    values = with_defaults(given, **own | suited_to_texts(with_defaults(given, **own).given(), texts, note)).given()
    network = code.parts.network or lstm_for(values)
    extras, gradients = _extra_shapes(code.algorithm, network.shapes), code.algorithm.gradients_per_batch
    deadline = usual_deadline(values, local_work(values), texts, network.shapes, extras, gradients)
    values.setdefault("deadline", float(deadline))
    shared, fleet = _settings(values, network, code, people=len(texts)), _group(FleetSettings, values)
    fingerprint = Fingerprint.of(corpus, devices, fleet.split, fleet.seed, bool(given.tuning)) if corpus else None
    return SimulationSettings(
        **vars(shared), fleet=fleet, eval_every=values["eval_every"], fingerprint=fingerprint
    ), texts


def resolve_coordinator(given: Config, note: Note) -> Settings:
    """Resolve the settings of `fedkeys coordinator`, which knows nothing of its fleet."""
    given, code = _with_code(given, Parts())
    given = suited_to_noise(with_public_start(given, code.parts, note, simulated=False), None)
    config = with_defaults(given, broker=DEFAULT_URL, run_id=DEFAULT_RUN_ID, **FOR_COORDINATOR)
    values = {name: value for name, value in config.given().items() if name in COORDINATOR_SETTINGS}
    settings = _settings(values, code.parts.network or lstm_for(values), code, people=None)
    if given.deadline is not None:
        return settings
    # The usual deadline gives way to a slow link. It isn't stored, or a resume would take it for a given one.
    plan = replace(settings.plan, timing=replace(settings.plan.timing, flexible=True))
    return replace(settings, plan=plan, stored=replace(settings.stored, deadline=None))


def resolve_fleet(given: Config, devices: int, note: Note) -> FleetSettings:
    """Resolve the phones of `fedkeys spawn`."""
    availability = given.availability or usual_availability(devices, note)
    return _group(FleetSettings, with_defaults(given).given(), devices=devices, availability=availability)


def resolve_broker(given: Config) -> BrokerSettings:
    """Resolve the connection of a command that joins a run."""
    return _group(BrokerSettings, given.given())


def resolve_workers(given: Config, note: Note, parts: Parts) -> WorkerSettings:
    """Resolve what trains. It needs no text, so workers can start while the corpus is read."""
    if isinstance(given.workers, str) and (parts.network or parts.phone_algorithm):
        name = "network" if parts.network else "algorithm"
        raise InputError(f"Ray's workers must import your {name}. Name it as Config({name}='module:name').")
    if parts.network or is_import_name(given.network):
        if given.kernel == "native":
            raise InputError("A network of your own trains with torch, not with the native kernel.")
        # Not every module bears bf16.
        given = replace(given, kernel="torch", train_precision="bf16" if given.train_precision == "bf16" else "fp32")
    values = with_defaults(given, **defaults_of(parts.algorithm) if parts.algorithm else {}).given()
    engine = Engine(values["kernel"], values["train_precision"], values["train_on"])
    if engine.device == "cuda" and engine.kernel == "native":
        raise InputError("--kernel native runs on the CPU, so it can't go with --train-on cuda.")
    if engine.device == "cuda" and not isinstance(values["workers"], int):
        raise InputError("Ray's workers train on CPUs, so --train-on cuda takes a number of --workers.")
    return WorkerSettings(values["workers"], usable_engine(engine, note))


def _corpus_for(given: Config) -> Corpus:
    reading = {name: getattr(given, name) for name in ("person_column", "text_column", "encoding")}
    return load_corpus(str(with_defaults(given).corpus), **reading, resuming=bool(given.resume))


def population_for(given: Config, corpus: Corpus | None = None) -> Population:
    """Sort the people of the corpus that the settings name, which is read unless it is given."""
    return Population.of(corpus or _corpus_for(given), bool(given.tuning))


def texts_for(given: Config, corpus: Corpus | None = None) -> list[PhoneText]:
    """Share the corpus out among the phones."""
    values = with_defaults(given).given()
    return phone_texts(population_for(given, corpus), given.devices, values["split"], values["seed"])


def local_work(values: Values) -> LocalWork:
    """Gather what a phone is asked to do."""
    max_examples = None if values["max_examples"] == "all" else values["max_examples"]
    return LocalWork(
        learning_rate=values["client_lr"],
        epochs=values["epochs"],
        batch_size=None if values["batch_size"] == "all" else values["batch_size"],
        window=values["window"],
        packed=values["examples"] == "windows",
        max_examples=max_examples,
        max_scored=max_examples and max(200, max_examples * values["window"] // 8),
        clip=values["gradient_clip"] or None,
        proximal=values["proximal"],
        seconds=TIMED_SHARE * values["deadline"] if values["close"] == "timed" and "deadline" in values else None,
    )


def lstm_for(values: Values) -> LstmSpec:
    """Describe the built-in network, unless it is too large for phones."""
    architecture = Architecture(values["embedding"], values["hidden"], values["layers"])
    if architecture.size > limits.MODEL_WEIGHTS:
        raise InputError(
            f"This network has {architecture.size:,} weights, and phones take {limits.MODEL_WEIGHTS:,} at most. "
            "Lower --hidden, --layers or --embedding."
        )
    return LstmSpec(architecture, values["forget_bias"], values["init_gain"])


def _with_code(given: Config, script: Parts) -> tuple[Config, _Code]:
    """Import what the settings name, and lay it under the script's parts. Give the settings that follow from it."""
    if script.algorithm:
        given = replace(given, algorithm="fedavg")  # for the defaults that it doesn't set
    name = with_defaults(given).given()["algorithm"]
    algorithm = script.algorithm or algorithm_named(name)
    parts = script.completed_by(algorithm)
    imported = set(parts.names) - set(script.names)
    if given.network and is_import_name(given.network) and not script.network:
        parts = replace(parts, network=network_named(given.network))
        imported.add("the LSTM")
    refuse_unused(given, sorted(imported))
    if parts.server_step:  # the rate and the decay that suit Muon would all but stop another step
        given = replace(given, server_optimizer="sgd")
    # Decay would shrink the frozen weights of a script's network too.
    given = replace(given, weight_decay=given.weight_decay or 0.0) if parts.network else _shaped_like_init(given)
    replaced = {*script.names, *imported}
    return given, _Code(SCRIPT if script.algorithm else name, algorithm, parts, script.names, replaced)


def _shaped_like_init(config: Config) -> Config:
    """Let `--init` decide the network. A run that has stored its own no longer needs that folder."""
    stored = config.resume and config.embedding and config.hidden and config.layers
    if stored or not (file := starting_weights(config.init)):
        return config
    shape = asdict(Architecture.of(load_weights(file)))
    model = "the public start" if config.init is Start.PUBLIC else f"the model in {config.init}"
    for name, size in shape.items():
        if (given := getattr(config, name)) not in (None, size):
            raise InputError(f"{flag(name)} is {given}, but {model} has {size}. Leave the flag out.")
    return replace(config, **shape)


def _settings(values: Values, network: ModelSpec, code: _Code, people: int | None) -> Settings:
    """Check the complete values, and sort them into groups. Only a simulation knows how many `people` there are."""
    config = Config(**values)
    plan = _plan(values, code, network.shapes, retry=_RETRY_SECONDS if people is None else math.inf)
    check_combinations(config, plan, code.replaced, people)
    changes: Values = {name: None for part in code.replaced for name in DESCRIBED_BY.get(part, ())}  # they never ran
    if config.is_private:
        noise = noise_for(values, plan.wanted(0), plan.fleet_size)
        plan = replace(plan, noise=noise)
        changes |= {"dp_times": noise.limits.times, "dp_gap": noise.limits.separation}
    run = _group(RunSettings, values, algorithm=code.name, simulated=people is not None, replaced=code.by_script)
    return Settings(run, plan, code.algorithm, network, _group(BrokerSettings, values), replace(config, **changes))


def _extra_shapes(algorithm: Algorithm, shapes: Shapes) -> Shapes:
    given = algorithm.extra_shapes(dict(shapes)) if algorithm.extra_shapes else {}
    return checked_shapes("extra_shapes", given, beside=shapes)


def _plan(values: Values, code: _Code, shapes: Shapes, retry: float) -> Plan:
    work, close, parts, algorithm = local_work(values), values["close"], code.parts, code.algorithm
    strategy = Strategy(
        selection=parts.selection or SELECTIONS[values["selection"]],
        local_work=lambda number: parts.local_work(number, work) if parts.local_work else work,
        max_weight=1 if values["weighting"] == "uniform" else limits.REPORT_WEIGHT,
        correct_steps=values["correct"] in ("steps", "both"),
        correct_rates=values["correct"] in ("rates", "both"),
        weighting=parts.weighting or Strategy.weighting,
        aggregate=parts.aggregate or aggregator(values["aggregator"], values.get("trim", 0)),
        server_step=parts.server_step or SERVER_STEPS[values["server_optimizer"]],
        server_lr=parts.server_lr or rate_schedule(values["server_lr"], values["rounds"], values["server_decay"]),
        weight_decay=values["weight_decay"],
        averaging=values["averaging"],
        max_norm=values.get("clip_norm", limits.REPORT_NORM),
        defended=values["defence"] == "clip",
        extra_shapes=_extra_shapes(algorithm, shapes),
        broadcast=algorithm.broadcast and checked_broadcast(algorithm.broadcast),
    )
    timing = Timing(math.inf if close == "all" else values["deadline"], values["pause"], retry=retry)
    encoding = Encoding(values["wire_precision"])  # `--encoding` is another thing: that of text files
    client_update = None if runs_on_any_phone(algorithm) else code.name
    own_network = values["network"] if "the LSTM" in code.replaced else None
    plan = _group(Plan, values, timing=timing, strategy=strategy, encoding=encoding)
    plan = replace(plan, client_update=client_update, own_network=own_network)
    return replace(plan, fleet_size=values.get("devices"), wait_for_all=close == "all", buffered=close == "buffered")


def _group(kind: type[T], values: Values, **derived: object) -> T:
    """Fill a group with the values that bear its fields' names."""
    names = values.keys() & get_type_hints(kind)
    return kind(**{name: values[name] for name in names} | derived)
