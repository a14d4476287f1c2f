"""The layers of defaults, in the order of `LAYERS`. A later one wins, and what was given wins over all.

The first is the table in `options.py`. The algorithm's are at the top of its page: for a run with no flags, that is
`algorithms/tuned.py`, which has the number of rounds. For that run, the later layers only add what depends on the
optimiser, the fleet and the machine. A run's `config.toml` says which layer gave each of its values.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec.structs import asdict

from fedkeys.algorithms import SERVER_STEPS, TUNED
from fedkeys.broker.client.address import DEFAULT_URL
from fedkeys.config import private, suited
from fedkeys.config.facts import Facts
from fedkeys.config.layers import Folded, Layer
from fedkeys.config.options import SETTINGS, Config, in_groups
from fedkeys.cpu import default_workers, fastest_precision
from fedkeys.errors import InputError, named
from fedkeys.importing import Recorded
from fedkeys.models.public_start import Start, is_trained
from fedkeys.tasks import TRAINING

DEFAULT_RUN_ID = "default"
_PRESETS: dict[str, Layer] = {
    "standard": {},
    "thorough": {"embedding": 64, "hidden": 512, "availability": "always"},
    "paper": {
        "algorithm": "fedavg",
        "embedding": 8,
        "layers": 2,
        "forget_bias": 1.0,
        "examples": "messages",
        "client_lr": 1.47,
    },
}
_THOROUGHLY_TUNED = {"rounds": 700, "batch_size": 64, "max_examples": 64}
# A trained model takes smaller steps, or the first few would undo what it knows.
_FINE_TUNING_SHARE, _FULL_STEP_CHARS = 0.3, 10_000
# The most workers that open a GPU unasked. Each takes memory there, and they take turns on it.
_WORKERS_ON_GPU = 4


def _common(values: Folded, facts: Facts) -> Layer:
    common = {name: setting.default for name, setting in SETTINGS.items()}
    if facts.parts.algorithm or facts.parts.task or values.task not in (None, TRAINING):
        common["algorithm"] = "fedavg"  # for the defaults that it doesn't set
    return common


def _preset(values: Folded, facts: Facts) -> Layer:
    return _PRESETS[values.preset]


def _algorithm(values: Folded, facts: Facts) -> Layer:
    allowed = ["rounds", "selection", "init_gain", "wire_precision", *in_groups("Learning")]
    own = _checked("An algorithm", facts.algorithm(values).defaults, allowed)
    return {name: value for name, value in own.items() if name not in _PRESETS[values.preset]}


def _coordinator(values: Folded, facts: Facts) -> Layer:
    """A coordinator on its own counts real seconds, and can't choose its phones."""
    if facts.simulated:
        return {}
    sees_reports = not (values.secure or values.given.is_private)
    layer = {"rounds": 100, "pause": 0.0, "broker": DEFAULT_URL, "run_id": DEFAULT_RUN_ID}
    return layer | ({"defence": "clip"} if sees_reports else {})


def _own_code(values: Folded, facts: Facts) -> Layer:
    layer: dict[str, Any] = {}
    if facts.algorithm(values).server_step:  # the rate that suits Muon would all but stop another step
        layer["server_optimizer"] = "sgd"
    if not facts.has_lstm(values):  # what suits the LSTM may not suit it
        layer["weight_decay"] = 0.0
    if facts.needs_torch(values):
        layer |= {"kernel": "torch", "train_precision": "fp32"}
    return layer


def _start(values: Folded, facts: Facts) -> Layer:
    """The model of `init` decides the network."""
    shape = asdict(facts.start) if facts.start else {}
    model = "the public start" if values.init is Start.PUBLIC else f"the model in {values.init}"
    for name, size in shape.items():
        if (given := getattr(values.given, name)) not in (None, size):
            raise InputError(f"{named(name)} is {given}, but {model} has {size}. Leave it out.")
    return shape | ({"full_step_chars": _FULL_STEP_CHARS} if is_trained(values.init) and not facts.simulated else {})


def _server_step(values: Folded, facts: Facts) -> Layer:
    rate = values.usual["server_lr"] or SERVER_STEPS[values.server_optimizer][1]
    adaptive = values.server_optimizer in ("adam", "yogi", "muon")
    return {"server_lr": _FINE_TUNING_SHARE * rate if adaptive and is_trained(values.init) else rate}


def _thorough(values: Folded, facts: Facts) -> Layer:
    """The textbook algorithms stay as the textbook has them."""
    return _THOROUGHLY_TUNED if values.algorithm in TUNED and values.preset == "thorough" else {}


def _other_step(values: Folded, facts: Facts) -> Layer:
    """Weight decay scales with the server's rate, which is far higher for a plain average."""
    intended = values.by_origin["algorithm"].get("server_optimizer", SETTINGS["server_optimizer"].default)
    return {} if values.server_optimizer == intended else {"weight_decay": 0.0}


def _task(values: Folded, facts: Facts) -> Layer:
    """A count hears everyone, and can do so in every round."""
    if facts.trains(values) or isinstance(values.task, Recorded):
        return {}
    own = _checked("A task", facts.task(values).defaults, ["rounds", *in_groups("Round", "Privacy")])
    layer: dict[str, Any] = {"rounds": 1, "over_select": 1.0}
    if "cohort" not in own:
        layer |= {"cohort": None, "fraction": 1.0}
    if facts.simulated:
        layer |= {"pause": private.LONG_PAUSE, "close": "deadline" if values.given.deadline else "all"}
    return layer | {"dp_times": values.given.rounds or own.get("rounds", 1), "dp_gap": 1} | own


def _close(values: Folded, facts: Facts) -> Layer:
    return {"pause": 0.0, "over_select": 2.0} if values.close == "buffered" else {}


def _machine(values: Folded, facts: Facts) -> Layer:
    if values.train_on != "cpu":
        return {"workers": min(default_workers(), _WORKERS_ON_GPU), "train_precision": "fp32"}
    layer: dict[str, Any] = {"workers": default_workers()}
    if values.usual["train_precision"] == "auto":
        too_coarse = () if values.wire_precision == "compact" else ("int8",)  # unless changes travel as bytes anyway
        layer["train_precision"] = fastest_precision(but=too_coarse)
    return layer


LAYERS: dict[str, Callable[[Folded, Facts], Layer]] = {
    "common": _common,
    "preset": _preset,
    "algorithm": _algorithm,
    "coordinator": _coordinator,
    "own code": _own_code,
    "public start": private.public_start,
    "start": _start,
    "server step": _server_step,
    "fleet": suited.fleet,
    "own text": suited.own_text,
    "thorough": _thorough,
    "noise": private.noise,
    "recipe for noise": private.recipe,
    "task": _task,
    "close": _close,
    "limits for noise": private.limits,
    "rate for noise": private.rate,
    "other server step": _other_step,
    "pace": suited.pace,
    "machine": _machine,
}


def fold(given: Config, facts: Facts) -> Folded:
    """Lay all the defaults under what was given."""
    values = Folded(given)
    for origin, layer in LAYERS.items():
        values.lay(origin, layer(values, facts))
    values.read.clear()
    return values


def with_defaults(given: Config, *, simulated: bool = True) -> Config:
    """Fill in every default but those that depend on the corpus or the start."""
    return Config(**fold(given, Facts(simulated=simulated)).usual | given.given())


def _checked(owner: str, defaults: Mapping[str, Any], allowed: Collection[str]) -> dict[str, Any]:
    if unknown := sorted(defaults.keys() - (set(allowed) - {"algorithm"})):
        raise InputError(f"{owner}'s defaults can't set {unknown[0]}, only {', '.join(sorted(allowed))}.")
    return Config(**defaults).given()
