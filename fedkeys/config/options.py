"""Every setting, declared once. Flags, `config.toml` and the Python API all come from this table.

Their defaults are in `defaults.py`.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fedkeys.broker.protocol.topics import NAME_PATTERN, NAME_RULE
from fedkeys.config import kinds
from fedkeys.config.kinds import Kind, choice, name_or_path, path, real, switch, text, whole, whole_or_all
from fedkeys.errors import InputError, named


class Setting(NamedTuple):
    group: str
    kind: Kind
    help: str


def _setting(group: str, kind: Kind, help: str) -> Any:
    return field(default=None, metadata={"setting": Setting(group, kind, help)})


RIVALS = (("cohort", "fraction"), ("dp_epsilon", "dp_noise"))
"""Pairs of settings of which only one can be given."""
_SHARE = real(0, 1, metavar="0..1")
_SOME_SHARE = real(0, 1, above=True, metavar="0..1")
_RATE = real(0, above=True)
_NAME = text("NAME", NAME_PATTERN, NAME_RULE)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run, named as its flags are.

    None means the default, which may depend on the preset, the algorithm, the corpus or the machine.
    """

    out: Path | str | None = _setting("Run", path("DIR"), "The run's folder. Default: runs/<date-time>.")
    resume: bool | None = _setting("Run", switch(), "Continue the run in --out, or else the newest one.")
    preset: str | None = _setting("Run", choice("standard", "thorough", "paper"), "The network and its recipe.")
    init: Path | str | None = _setting(
        "Run", kinds.start(), "Start from a run's model, from public, or from none. Default: public, with noise."
    )
    keep: str | None = _setting("Run", choice("last", "best"), "Which model. Default: best, on your own text.")
    rounds: int | None = _setting("Run", whole(1), "How many rounds to run.")
    target_accuracy: float | None = _setting("Run", _SOME_SHARE, "Stop at this accuracy, such as 0.54.")
    seed: int | None = _setting("Run", whole(0, 2**53), "The same seed gives the same model.")
    eval_every: int | None = _setting("Run", whole(1), "Rounds between scores on everyone's held-out text.")
    language: str | None = _setting(
        "Run", kinds.language(), "The keyboard's dictionary, such as en or de. Default: en for chat, else none."
    )
    tuning: bool | None = _setting("Run", switch(), "Hold out a slice of the training text instead, to tune on.")

    corpus: str | Path | None = _setting(
        "Phones",
        name_or_path("NAME|PATH", "chat", "shakespeare"),
        "chat, shakespeare, or a file or folder of your own.",
    )
    person_column: str | None = _setting("Phones", text("NAME"), "In a table, the column of who wrote.")
    text_column: str | None = _setting("Phones", text("NAME"), "In a table, the column of what they wrote.")
    encoding: str | None = _setting("Phones", kinds.encoding(), "The encoding of your text files. Default: a guess.")
    split: str | None = _setting("Phones", choice("person", "iid", "skewed"), "How the text is shared out.")
    devices: int | None = _setting("Phones", whole(1, 1_000_000), "How many phones. Default: one a person.")
    availability: str | Path | None = _setting(
        "Phones",
        name_or_path("NAME|PATH", "diurnal", "always"),
        "diurnal, always, or traces. Default: diurnal, if large.",
    )
    dropout_rate: float | None = _setting("Phones", _SHARE, "The share of invited phones that vanish in mid-round.")
    faulty_rate: float | None = _setting("Phones", _SHARE, "The share of phones that send bad updates.")
    fault: str | None = _setting("Phones", choice("flip", "noise"), "What those phones send.")

    cohort: int | None = _setting("Round", whole(1), "Reports wanted in each round.")
    fraction: float | None = _setting("Round", _SOME_SHARE, "The cohort as a share of the fleet (C).")
    over_select: float | None = _setting("Round", real(1, 100), "Invite this many times the cohort.")
    selection: str | None = _setting("Round", choice("random", "freshest"), "Whom to invite.")
    deadline: float | None = _setting(
        "Round", real(0, 1e9, above=True, metavar="SECONDS"), "When a round closes with what came."
    )
    close: str | None = _setting(
        "Round", choice("deadline", "all", "timed", "buffered"), "How rounds deal with slow phones."
    )
    pause: float | None = _setting("Round", real(0, 1e6, metavar="SECONDS"), "The rest between two rounds.")

    algorithm: str | None = _setting(
        "Learning",
        kinds.choice_or_code("tuned", "fedavg", "fedsgd", "fedprox", "scaffold", "fedper", "ditto"),
        "How phones and the server learn.",
    )
    epochs: int | None = _setting("Learning", whole(1, 1_000), "Local passes over the text (E).")
    batch_size: int | Literal["all"] | None = _setting("Learning", whole_or_all(), "Examples in a local step (B).")
    window: int | None = _setting("Learning", whole(2, 4_096), "The longest example, in characters.")
    examples: str | None = _setting("Learning", choice("windows", "messages"), "What an example is.")
    max_examples: int | Literal["all"] | None = _setting(
        "Learning", whole_or_all(), "The most examples that a phone trains on in a round."
    )
    client_lr: float | None = _setting("Learning", _RATE, "The phones' learning rate.")
    proximal: float | None = _setting("Learning", real(), "The pull back to the model: FedProx's mu, Ditto's lambda.")
    gradient_clip: float | None = _setting("Learning", real(), "The largest norm of a local gradient; 0 for any.")
    server_optimizer: str | None = _setting(
        "Learning", choice("sgd", "momentum", "adam", "yogi", "muon"), "The server's step."
    )
    server_lr: float | None = _setting("Learning", _RATE, "The server's learning rate.")
    server_decay: float | None = _setting("Learning", _SHARE, "The last share of rounds, in which that falls to 0.")
    weight_decay: float | None = _setting("Learning", real(0, 10), "How hard the server shrinks the inner matrices.")
    averaging: float | None = _setting("Learning", _SHARE, "Keep an average of this share of the latest models.")
    correct: str | None = _setting(
        "Learning", choice("none", "steps", "rates", "both"), "Correct for phones that are fast, or often online."
    )
    weighting: str | None = _setting("Learning", choice("examples", "uniform"), "A report's weight in the average.")
    aggregator: str | None = _setting(
        "Learning", choice("mean", "median", "trimmed-mean", "krum"), "How reports are combined."
    )
    trim: float | None = _setting(
        "Learning", real(0, 0.49), "The share of faulty reports that trimmed-mean and krum allow for. Default: 0.2."
    )
    defence: str | None = _setting("Learning", choice("clip", "none"), "Clip reports to the last round's medians.")

    secure: bool | None = _setting("Privacy", switch(), "Mask reports, so that only their sum is known.")
    clip_norm: float | None = _setting(
        "Privacy", real(0, 1_000, above=True), "A report's largest norm; 0.3 with noise."
    )
    dp_epsilon: float | None = _setting(
        "Privacy", real(0.01, 1e6), "Add noise to keep each person within this epsilon."
    )
    dp_noise: float | None = _setting(
        "Privacy", real(0.001, 1e6), "Instead of epsilon: noise, in units of --clip-norm."
    )
    dp_delta: float | None = _setting("Privacy", real(1e-12, 0.1), "The delta that goes with epsilon. Default: 1e-6.")
    dp_times: int | None = _setting("Privacy", whole(1), "The most rounds that one phone counts in.")
    dp_gap: int | None = _setting("Privacy", whole(1), "The fewest rounds from one of those to the next.")
    dp_fleet: int | None = _setting(
        "Privacy", whole(1), "For studies: only the noise that a fleet this large needs, which protects nobody."
    )
    dp_repeatable: bool | None = _setting("Privacy", switch(), "For studies: noise from --seed, which protects nobody.")

    network: str | None = _setting("Network", kinds.choice_or_code("lstm"), "The LSTM, or a torch module of your own.")
    embedding: int | None = _setting("Network", whole(1, 4_096), "The size of a symbol's embedding.")
    hidden: int | None = _setting("Network", whole(1, 4_096), "Units in each LSTM layer.")
    layers: int | None = _setting("Network", whole(1, 8), "LSTM layers.")
    forget_bias: float | None = _setting("Network", real(0, 10), "The forget gates' first bias.")
    init_gain: float | None = _setting("Network", real(0, 100), "Scales the first input and output matrices.")

    broker: str | None = _setting("Engine", text("KIND|URL"), "embedded, mosquitto, memory, or mqtt[s]://HOST:PORT,...")
    run_id: str | None = _setting("Engine", _NAME, "Keeps runs apart on a shared broker.")
    workers: int | str | None = _setting(
        "Engine",
        kinds.whole_or_ray(256),
        "Processes, ray, or ray://HOST:PORT. Default: one a core, up to 8, or 4 on a GPU.",
    )
    kernel: str | None = _setting(
        "Engine", choice("auto", "native", "torch"), "What trains; native needs a C compiler."
    )
    train_on: str | None = _setting("Engine", choice("cpu", "cuda"), "Where workers train.")
    train_precision: str | None = _setting(
        "Engine",
        choice("auto", "fp32", "bf16", "int16", "int8"),
        "The numbers in training. Only the native kernel has integers.",
    )
    wire_precision: str | None = _setting("Engine", choice("compact", "fp32"), "One byte a weight, or four.")

    username: str | None = _setting("Login", text("NAME"), "The login at the broker.")
    password_file: Path | str | None = _setting(
        "Login", path("FILE"), "Holds its password. Default: $FEDKEYS_PASSWORD."
    )
    ca_file: Path | str | None = _setting("Login", path("FILE"), "The authority that signed the broker's certificate.")
    cert_file: Path | str | None = _setting("Login", path("FILE"), "A client certificate.")
    key_file: Path | str | None = _setting("Login", path("FILE"), "Its private key.")

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            object.__setattr__(self, name, checked(name, SETTINGS[name].kind, value))
        for one, other in RIVALS:
            if getattr(self, one) is not None and getattr(self, other) is not None:
                raise InputError(f"Give either {named(one)} or {named(other)}, not both.")

    @property
    def is_private(self) -> bool:
        return bool(self.dp_epsilon or self.dp_noise)

    def given(self) -> dict[str, Any]:
        return {name: value for name in SETTINGS if (value := getattr(self, name)) is not None}


def checked(name: str, kind: Kind, value: Any) -> Any:
    """Read a setting's value, or raise InputError with what was expected."""
    try:
        return kind.read(value)
    except (ValueError, TypeError, OverflowError, LookupError):
        if callable(value) and name in ("selection", "weighting", "server_lr", "availability", "network"):
            raise InputError(f"A function isn't a setting. Give it as simulate(config, {name}=...).") from None
        if name == "algorithm" and type(value).__name__ == "Algorithm":
            raise InputError("An Algorithm isn't a setting. Give it as simulate(config, algorithm=...).") from None
        if name == "aggregator" and callable(value):
            raise InputError("A function isn't a setting. Give it as simulate(config, aggregate=...).") from None
        raise InputError(f"{named(name)} must be {kind.expected}, not {value!r}.") from None


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Config)}


def in_groups(*groups: str) -> list[str]:
    return [name for name, setting in SETTINGS.items() if setting.group in groups]


# Left out of `--help`, and shown by `--help-all`.
SELDOM_NEEDED = {
    *("encoding", "keep", "eval_every", "tuning", "faulty_rate", "fault"),
    *("trim", "pause", "window", "examples", "max_examples"),
    *("gradient_clip", "server_decay", "weight_decay", "averaging", "forget_bias", "init_gain", "kernel", "train_on"),
    *("clip_norm", "dp_noise", "dp_delta", "dp_times", "dp_gap", "dp_repeatable"),
}
IMPORTED = ("algorithm", "network")
"""The settings that may name code."""
LSTM_SETTINGS = [name for name in in_groups("Network") if name != "network"]
CONNECTION_SETTINGS = ["broker", "run_id", *in_groups("Login")]
COORDINATOR_SETTINGS = [
    *("out", "resume", "preset", "init", "rounds", "target_accuracy", "seed", "language"),
    *(name for name in in_groups("Round", "Learning", "Privacy", "Network") if name != "dp_fleet"),
    *("wire_precision", *CONNECTION_SETTINGS),
]
FLEET_SETTINGS = [
    *in_groups("Phones"),
    *IMPORTED,
    *("seed", "tuning", "workers", "kernel", "train_on", "train_precision", *CONNECTION_SETTINGS),
]
