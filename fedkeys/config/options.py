"""Every setting, declared once. Flags, `config.toml` and the Python API all come from this table.

Each has its common default here, which is FedAvg's. `defaults.py` lays others over those: a run with no flags gets the
ones at the top of `algorithms/tuned.py`, such as its number of rounds.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fedkeys.aggregators import AGGREGATORS
from fedkeys.algorithms import ALGORITHMS, SELECTIONS, SERVER_STEPS
from fedkeys.algorithms.interface import Algorithm
from fedkeys.broker.protocol.topics import NAME_PATTERN, NAME_RULE
from fedkeys.config import kinds
from fedkeys.config.kinds import Kind, choice, name_or_path, path, real, switch, text, whole, whole_or_all
from fedkeys.errors import InputError, named
from fedkeys.tasks import DISCOVER, TRAINING
from fedkeys.tasks.interface import Task


class Setting(NamedTuple):
    group: str
    kind: Kind
    help: str
    default: Any
    applies: str
    """Tells whoever gives it in vain where it would have an effect."""


def _setting(group: str, kind: Kind, help: str, default: Any = None, *, applies: str = "") -> Any:
    return field(default=None, metadata={"setting": Setting(group, kind, help, default, applies)})


RIVALS = (("cohort", "fraction"), ("dp_epsilon", "dp_noise"))
"""Pairs of settings of which only one can be given."""
_SHARE = real(0, 1, metavar="0..1")
_SOME_SHARE = real(0, 1, above=True, metavar="0..1")
_RATE = real(0, above=True)
_NOISE, _OWN_FILES, _URL = "with noise", "to files of your own", "to a broker that is named by its URL"
_LSTM, _NEW_LSTM = "to the built-in LSTM", "to the built-in LSTM, when it starts from nothing"
_NAME = text("NAME", NAME_PATTERN, NAME_RULE)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of a run, named as its flags are.

    None means the default, which may depend on the preset, the algorithm, the corpus or the machine.
    """

    out: Path | str | None = _setting("Run", path("DIR"), "The run's folder. Default: runs/<date-time>.")
    resume: bool | None = _setting("Run", switch(), "Continue the run in --out, or else the newest one.")
    preset: str | None = _setting(
        "Run", choice("standard", "thorough", "paper"), "The network and its recipe.", "standard"
    )
    task: str | None = _setting("Run", kinds.choice_or_code(TRAINING, DISCOVER), "What the rounds carry.", TRAINING)
    init: Path | str | None = _setting(
        "Run", kinds.start(), "Start from a run's model, from public, or from none. Default: public, with noise."
    )
    keep: str | None = _setting("Run", choice("last", "best"), "Which model. Default: best, on your own text.", "last")
    rounds: int | None = _setting("Run", whole(1), "How many rounds to run.", 300)
    target_accuracy: float | None = _setting("Run", _SOME_SHARE, "Stop at this accuracy, such as 0.54.")
    seed: int | None = _setting("Run", whole(0, 2**53), "The same seed gives the same model.", 0)
    eval_every: int | None = _setting("Run", whole(1), "Rounds between scores on everyone's held-out text.")
    language: str | None = _setting(
        "Run", kinds.language(), "The keyboard's dictionary, such as en or de. Default: en for chat, else none."
    )
    tuning: bool | None = _setting("Run", switch(), "Hold out a slice of the training text instead, to tune on.", False)

    corpus: str | Path | None = _setting(
        "Phones",
        name_or_path("NAME|PATH", "chat", "shakespeare"),
        "chat, shakespeare, or a file or folder of your own.",
        "chat",
    )
    person_column: str | None = _setting(
        "Phones", text("NAME"), "In a table, the column of who wrote.", applies=_OWN_FILES
    )
    text_column: str | None = _setting(
        "Phones", text("NAME"), "In a table, the column of what they wrote.", applies=_OWN_FILES
    )
    encoding: str | None = _setting(
        "Phones", kinds.encoding(), "The encoding of your text files. Default: a guess.", applies=_OWN_FILES
    )
    split: str | None = _setting("Phones", choice("person", "iid", "skewed"), "How the text is shared out.", "person")
    devices: int | None = _setting("Phones", whole(1, 1_000_000), "How many phones. Default: one a person.")
    availability: str | Path | None = _setting(
        "Phones",
        name_or_path("NAME|PATH", "diurnal", "always"),
        "diurnal, always, or traces. Default: diurnal, if large.",
    )
    dropout_rate: float | None = _setting(
        "Phones", _SHARE, "The share of invited phones that vanish in mid-round.", 0.08
    )
    faulty_rate: float | None = _setting("Phones", _SHARE, "The share of phones that send bad updates.", 0.0)
    fault: str | None = _setting(
        "Phones", choice("flip", "noise"), "What those phones send.", "flip", applies="where some phones are faulty"
    )

    cohort: int | None = _setting("Round", whole(1), "Reports wanted in each round.", 10)
    fraction: float | None = _setting("Round", _SOME_SHARE, "The cohort as a share of the fleet (C).")
    group_size: int | None = _setting(
        "Round", whole(3), "The most phones that a count asks at once, in one masked sum.", 50, applies="to a count"
    )
    over_select: float | None = _setting("Round", real(1, 100), "Invite this many times the cohort.", 1.3)
    selection: str | None = _setting("Round", choice(*SELECTIONS), "Whom to invite.", "random")
    deadline: float | None = _setting(
        "Round",
        real(0, 1e9, above=True, metavar="SECONDS"),
        "When a round closes with what came.",
        applies="to rounds that don't wait for all",
    )
    close: str | None = _setting(
        "Round", choice("deadline", "all", "timed", "buffered"), "How rounds deal with slow phones.", "deadline"
    )
    pause: float | None = _setting(
        "Round",
        real(0, 1e6, metavar="SECONDS"),
        "The rest between two rounds.",
        1800.0,
        applies="to rounds that aren't buffered",
    )

    algorithm: str | None = _setting(
        "Learning",
        kinds.choice_or_code(*ALGORITHMS),
        "How phones and the server learn.",
        "tuned",
    )
    epochs: int | None = _setting(
        "Learning", whole(1, 1_000), "Local passes over the text (E).", 1, applies="to work that isn't timed"
    )
    batch_size: int | Literal["all"] | None = _setting("Learning", whole_or_all(), "Examples in a local step (B).", 10)
    window: int | None = _setting("Learning", whole(2, 4_096), "The longest example, in characters.", 80)
    examples: str | None = _setting("Learning", choice("windows", "messages"), "What an example is.", "windows")
    max_examples: int | Literal["all"] | None = _setting(
        "Learning", whole_or_all(), "The most examples that a phone trains on in a round.", "all"
    )
    client_lr: float | None = _setting("Learning", _RATE, "The phones' learning rate.", 1.0)
    proximal: float | None = _setting(
        "Learning",
        real(),
        "The pull back to the model: FedProx's mu, Ditto's lambda.",
        0.0,
        applies="to ditto, and to plain SGD of more than one step",
    )
    top_share: float | None = _setting(
        "Learning", real(0, 1, above=True), "The share of a change that is sent.", applies="to top-k"
    )
    gradient_clip: float | None = _setting("Learning", real(), "The largest norm of a local gradient; 0 for any.", 0.0)
    server_optimizer: str | None = _setting("Learning", choice(*SERVER_STEPS), "The server's step.", "sgd")
    server_lr: float | None = _setting("Learning", _RATE, "The server's learning rate.")
    server_decay: float | None = _setting(
        "Learning", _SHARE, "The last share of rounds, in which that falls to 0.", 0.0
    )
    full_step_chars: int | None = _setting(
        "Learning",
        whole(0),
        "A round with less text takes a smaller step. Default: 10,000 for a coordinator with a trained start.",
        applies="without noise",
    )
    weight_decay: float | None = _setting(
        "Learning", real(0, 10), "How hard the server shrinks the inner matrices.", 0.0
    )
    averaging: float | None = _setting("Learning", _SHARE, "Keep an average of this share of the latest models.", 0.0)
    correct: str | None = _setting(
        "Learning",
        choice("none", "steps", "rates", "both"),
        "Correct for phones that are fast, or often online.",
        "none",
        applies="without noise: steps to work of several steps, and rates to a mean",
    )
    weighting: str | None = _setting(
        "Learning",
        choice("examples", "uniform"),
        "A report's weight in the average.",
        "examples",
        applies="to an aggregator that weighs reports",
    )
    aggregator: str | None = _setting("Learning", choice(*AGGREGATORS), "How reports are combined.", "mean")
    trim: float | None = _setting(
        "Learning",
        real(0, 0.49),
        "The share of faulty reports that trimmed-mean and krum allow for.",
        0.2,
        applies="to trimmed-mean and krum",
    )
    defence: str | None = _setting(
        "Learning", choice("clip", "none"), "Clip reports to the last round's medians.", "none"
    )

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
    dp_delta: float | None = _setting(
        "Privacy", real(1e-12, 0.1), "The delta that goes with epsilon.", 1e-6, applies=_NOISE
    )
    dp_times: int | None = _setting("Privacy", whole(1), "The most rounds that one phone counts in.", applies=_NOISE)
    dp_gap: int | None = _setting(
        "Privacy", whole(1), "The fewest rounds from one of those to the next.", applies=_NOISE
    )
    dp_fleet: int | None = _setting(
        "Privacy",
        whole(1),
        "For studies: only the noise that a fleet this large needs, which protects nobody.",
        applies=_NOISE,
    )
    dp_repeatable: bool | None = _setting(
        "Privacy", switch(), "For studies: noise from --seed, which protects nobody.", applies=_NOISE
    )

    network: str | None = _setting(
        "Network", kinds.choice_or_code("lstm"), "The LSTM, or a torch module of your own.", "lstm"
    )
    embedding: int | None = _setting("Network", whole(1, 4_096), "The size of a symbol's embedding.", 32, applies=_LSTM)
    hidden: int | None = _setting("Network", whole(1, 4_096), "Units in each LSTM layer.", 256, applies=_LSTM)
    layers: int | None = _setting("Network", whole(1, 8), "LSTM layers.", 1, applies=_LSTM)
    forget_bias: float | None = _setting(
        "Network", real(0, 10), "The forget gates' first bias.", 0.0, applies=_NEW_LSTM
    )
    init_gain: float | None = _setting(
        "Network", real(0, 100), "Scales the first input and output matrices.", 1.0, applies=_NEW_LSTM
    )

    broker: str | None = _setting(
        "Engine", text("KIND|URL"), "embedded, mosquitto, memory, or mqtt[s]://HOST:PORT,...", "embedded"
    )
    run_id: str | None = _setting("Engine", _NAME, "Keeps runs apart on a shared broker.")
    workers: int | str | None = _setting(
        "Engine",
        kinds.whole_or_ray(256),
        "Processes, ray, or ray://HOST:PORT. Default: one a core, up to 8, or 4 on a GPU.",
    )
    kernel: str | None = _setting(
        "Engine", choice("auto", "native", "torch"), "What trains; native needs a C compiler.", "auto"
    )
    train_on: str | None = _setting("Engine", choice("cpu", "cuda"), "Where workers train.", "cpu")
    train_precision: str | None = _setting(
        "Engine",
        choice("auto", "fp32", "bf16", "int16", "int8"),
        "The numbers in training. Only the native kernel has integers.",
        "auto",
    )
    wire_precision: str | None = _setting("Engine", choice("compact", "fp32"), "One byte a weight, or four.", "fp32")

    username: str | None = _setting("Login", text("NAME"), "The login at the broker.", applies=_URL)
    password_file: Path | str | None = _setting(
        "Login", path("FILE"), "Holds its password. Default: $FEDKEYS_PASSWORD.", applies=_URL
    )
    ca_file: Path | str | None = _setting(
        "Login", path("FILE"), "The authority that signed the broker's certificate.", applies=_URL
    )
    cert_file: Path | str | None = _setting("Login", path("FILE"), "A client certificate.", applies=_URL)
    key_file: Path | str | None = _setting("Login", path("FILE"), "Its private key.", applies=_URL)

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


def checked(name: str, kind: Kind, value: Any, spelled: str = "") -> Any:
    """Read a setting's value, or raise InputError with what was expected."""
    try:
        return kind.read(value)
    except (ValueError, TypeError, OverflowError, LookupError):
        if callable(value) or isinstance(value, Algorithm | Task):
            keyword = "aggregate" if name == "aggregator" else name
            raise InputError(
                f"{named(name)} takes a setting, not code. Give that as simulate(config, {keyword}=...)."
            ) from None
        raise InputError(f"{spelled or named(name)} must be {kind.expected}, not {value!r}.") from None


SETTINGS: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Config)}


def in_groups(*groups: str) -> list[str]:
    return [name for name, setting in SETTINGS.items() if setting.group in groups]


# Left out of `--help`, and shown by `--help-all`.
SELDOM_NEEDED = {
    *("encoding", "keep", "eval_every", "tuning", "faulty_rate", "fault"),
    *("task", "group_size", "full_step_chars", "trim", "pause", "window", "examples", "max_examples"),
    *("gradient_clip", "server_decay", "weight_decay", "averaging", "forget_bias", "init_gain", "kernel", "train_on"),
    *("clip_norm", "dp_noise", "dp_delta", "dp_times", "dp_gap", "dp_repeatable"),
}
IMPORTED = ("algorithm", "network", "task")
"""The settings that may name code."""
CONNECTION_SETTINGS = ["broker", "run_id", *in_groups("Login")]
COORDINATOR_SETTINGS = [
    *("out", "resume", "preset", "task", "init", "rounds", "target_accuracy", "seed", "language"),
    *(name for name in in_groups("Round", "Learning", "Privacy", "Network") if name != "dp_fleet"),
    *("wire_precision", *CONNECTION_SETTINGS),
]
FLEET_SETTINGS = [
    *in_groups("Phones"),
    *IMPORTED,
    *("seed", "tuning", "workers", "kernel", "train_on", "train_precision", *CONNECTION_SETTINGS),
]
