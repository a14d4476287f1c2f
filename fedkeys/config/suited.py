"""The defaults that depend on the fleet: on its size, its texts and its speed."""

import math
from collections.abc import Callable
from statistics import median_low

from fedkeys.broker.protocol.messages import Encoding
from fedkeys.broker.protocol.transfers import encoded_size
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.config.defaults import Values
from fedkeys.corpora.corpora import BUILT_IN
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.fleet.hardware import MEDIAN_PHONE
from fedkeys.models.public_start import is_trained
from fedkeys.models.weights import Shapes, size_of

Note = Callable[[str], None]
# Below this, the daily rhythm's quietest hour has fewer phones than a default round invites.
_SMALL_FLEET = 230
_SMALL_CORPUS_CHARS = 1_000_000
_PASSES, _FEWEST_ROUNDS, _SCORES = 12, 40, 20
# A trained model takes smaller steps, or the first few would undo what it knows.
_FINE_TUNING_SHARE = 0.3
# Of the deadline. The rest is for the download and the upload.
TIMED_SHARE = 2 / 3


def suited_to_texts(values: Values, texts: list[PhoneText], note: Note) -> Values:
    """Give the defaults that take the place of the usual `values`, for these texts."""
    defaults: Values = {"devices": len(texts), "keep": "last" if values["corpus"] in BUILT_IN else "best"}
    trained = is_trained(values.get("init"))
    if trained and values["server_optimizer"] in ("adam", "yogi", "muon"):
        defaults["server_lr"] = _FINE_TUNING_SHARE * values["server_lr"]
    if values["corpus"] in BUILT_IN:
        return defaults
    devices, chars = values.get("devices", len(texts)), sum(text.training_chars for text in texts)
    if devices <= values.get("cohort", 0):  # or a slow phone's owner would never be heard
        defaults |= {"cohort": devices, "close": "deadline" if values.get("deadline") else "all"}
    if chars < _SMALL_CORPUS_CHARS:
        cap = math.inf if values["max_examples"] == "all" else values["max_examples"] * values["window"]
        a_phone = sum(min(text.training_chars, cap) for text in texts) / len(texts)
        a_round, passes = a_phone * min(devices, values.get("cohort", 1)), _PASSES / 2 if trained else _PASSES
        if values["algorithm"] == "tuned":
            defaults["rounds"] = min(max(round(passes * chars / a_round), _FEWEST_ROUNDS), values["rounds"])
        defaults["eval_every"] = max(1, min(defaults.get("rounds", math.inf), values["rounds"]) // _SCORES)
        if not (trained or values.get("resume")):
            note(
                f"{chars:,} characters are too few to learn a language from. Start from a trained model "
                "with `--init`: give it `public` for English, or the folder of a plain `fedkeys run`."
            )
    return defaults


def usual_availability(devices: int, note: Note) -> str:
    """Choose the daily rhythm, unless the fleet is too small for it."""
    if devices >= _SMALL_FLEET:
        return "diurnal"
    note(
        f"A fleet of {devices} is too small for the daily rhythm to keep a cohort online, so its phones are "
        "always available. Use --availability diurnal to have the rhythm anyway."
    )
    return "always"


def usual_deadline(
    values: Values, work: LocalWork, texts: list[PhoneText], shapes: Shapes, extras: Shapes, gradients_per_batch: float
) -> float:
    """Choose a deadline in simulated seconds: one that slow phones miss if work is capped, or else a patient one."""
    longest = max(text.training_chars for text in texts)
    chars = min(longest, work.max_examples * work.window) if work.max_examples else longest
    size = encoded_size(size_of(shapes), Encoding(values["wire_precision"])) + 4 * size_of(extras)
    speed = MEDIAN_PHONE.chars_per_second / gradients_per_batch
    transfer = size / MEDIAN_PHONE.bytes_up_per_second + size / MEDIAN_PHONE.bytes_down_per_second
    typical = work.epochs * chars / speed + transfer
    if values["close"] == "timed":
        chars = min(chars, median_low(text.training_chars for text in texts))
        return math.ceil(max(work.epochs * chars / speed / TIMED_SHARE, 10 * transfer, 5))
    return math.ceil(1.55 * typical + 2 if work.max_examples and values["close"] != "buffered" else 5 * typical + 60)
