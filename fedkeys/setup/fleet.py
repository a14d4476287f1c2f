"""From the settings to a fleet, and from the fleet to the defaults that suit it."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from fedkeys.broker.server.launch import EMBEDDED_CONNECTIONS
from fedkeys.config import Config
from fedkeys.config.settings import settled
from fedkeys.coordinator.plan import Plan
from fedkeys.device_sim.data.corpora import BUILT_IN
from fedkeys.device_sim.data.text import PhoneText
from fedkeys.device_sim.fleet.availability import Always, Availability, Diurnal
from fedkeys.device_sim.fleet.fleet import Fleet
from fedkeys.device_sim.fleet.hardware import Hardware, hardware_of
from fedkeys.device_sim.fleet.traces import Traces, load_traces
from fedkeys.errors import InputError
from fedkeys.setup.engines import engine_for

Note = Callable[[str], None]

# Below this, the daily rhythm's quietest hour has fewer phones than a default round invites.
_SMALL_FLEET = 230
_SMALL_CORPUS_CHARS = 1_000_000
_PASSES, _FEWEST_ROUNDS, _SCORES = 12, 40, 20
# A trained model takes smaller steps, or the first few would undo what it knows.
_FINE_TUNING_SHARE = 0.3


def suited_defaults(config: Config, texts: list[PhoneText], note: Note) -> dict[str, Any]:
    """`config` has the usual defaults. Those returned take their place."""
    defaults: dict[str, Any] = {"devices": len(texts), "keep": "last" if config.corpus in BUILT_IN else "best"}
    if config.init and config.server_optimizer in ("adam", "yogi", "muon"):
        defaults["server_lr"] = _FINE_TUNING_SHARE * settled(config.server_lr)
    if config.corpus in BUILT_IN:
        return defaults
    devices, chars = config.devices or len(texts), sum(text.training_chars for text in texts)
    if config.cohort and devices <= config.cohort:  # or a slow phone's owner would never be heard
        defaults |= {"cohort": devices, "close": "deadline" if config.deadline else "all"}
    if chars < _SMALL_CORPUS_CHARS:
        cap = math.inf if config.max_examples == "all" else settled(config.max_examples) * settled(config.window)
        a_round = sum(min(text.training_chars, cap) for text in texts) / len(texts) * min(devices, config.cohort or 1)
        if config.algorithm == "tuned":
            defaults["rounds"] = min(
                max(round((_PASSES / 2 if config.init else _PASSES) * chars / a_round), _FEWEST_ROUNDS),
                settled(config.rounds),
            )
        defaults["eval_every"] = max(1, min(defaults.get("rounds", math.inf), settled(config.rounds)) // _SCORES)
        if not (config.init or config.resume):
            note(
                f"{chars:,} characters are too few to learn a language from. Start from a trained model: run "
                "a plain `fedkeys run` once, and then this command with `--init` and that run's folder."
            )
    return defaults


def usual_availability(devices: int, note: Note) -> str:
    if devices >= _SMALL_FLEET:
        return "diurnal"
    note(
        f"A fleet of {devices} is too small for the daily rhythm to keep a cohort online, so its phones are "
        "always available. Use --availability diurnal to have the rhythm anyway."
    )
    return "always"


def fleet_for(
    config: Config,
    texts: list[PhoneText],
    availability: Availability | None = None,
    hardware: Callable[[int], Hardware] | None = None,
) -> Fleet:
    seed = settled(config.seed)
    return Fleet(
        texts,
        availability or _availability(str(config.availability), seed),
        lru_cache(maxsize=16_384)(hardware or partial(hardware_of, seed)),
        seed,
        dropout_rate=settled(config.dropout_rate),
        engine=engine_for(config),
        faulty_rate=settled(config.faulty_rate),
        fault=settled(config.fault),
    )


def _availability(name: str, seed: int) -> Availability:
    return Always() if name == "always" else Diurnal(seed) if name == "diurnal" else load_traces(name, seed)


def usually_online(fleet: Fleet, devices: int) -> int:
    """All of them, where the availability is a script's own."""
    model = fleet.availability
    share = model.mean_share if isinstance(model, Traces) else Diurnal.MEAN_SHARE if isinstance(model, Diurnal) else 1
    return round(share * devices)


def connections_needed(fleet: Fleet, devices: int) -> int:
    return min(devices, 2 * usually_online(fleet, devices) + 100)


def check_fleet(config: Config, plan: Plan, fleet: Fleet, note: Note) -> None:
    devices, people = settled(config.devices), len(fleet.texts)
    online = usually_online(fleet, devices)
    if config.broker == "embedded" and online > EMBEDDED_CONNECTIONS:
        raise InputError(
            f"About {online:,} phones would be online at once, and the embedded broker carries "
            f"{EMBEDDED_CONNECTIONS:,}. Use --broker mosquitto or --broker memory."
        )
    if devices > people:
        note(f"The corpus has {people} people for {devices} phones, so several phones hold copies of one text.")
    if (wanted := plan.wanted(devices)) > online:
        note(
            f"Warning: a cohort of {wanted} is wanted, but only about {online} of {devices} phones are online at a "
            "time. Rounds will use the phones that are there."
        )
