"""From the settings to a fleet."""

from collections.abc import Callable
from functools import lru_cache, partial

from fedkeys.algorithms import ALGORITHMS, algorithm_named, runs_on_any_phone
from fedkeys.config.parts import Parts
from fedkeys.config.settings import SCRIPT, FleetSettings
from fedkeys.corpora.text import PhoneText
from fedkeys.device_sim.fleet.availability import Always, Availability, Diurnal
from fedkeys.device_sim.fleet.fleet import Fleet
from fedkeys.device_sim.fleet.hardware import hardware_of
from fedkeys.device_sim.fleet.traces import Traces, load_traces
from fedkeys.device_sim.training.engine import Engine
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.importing import is_import_name
from fedkeys.tasks import DISCOVER


def build_fleet(settings: FleetSettings, texts: list[PhoneText], engine: Engine, parts: Parts) -> Fleet:
    """Build the simulated phones."""
    availability = parts.availability or _availability(settings.availability, settings.seed)
    hardware = lru_cache(maxsize=16_384)(parts.hardware or partial(hardware_of, settings.seed))
    code = OwnCode.named(settings.algorithm, settings.network, settings.task)
    known = {name: each.gradients_per_batch for name, each in ALGORITHMS.items() if not runs_on_any_phone(each)}
    known |= {task: 1 for task in (DISCOVER, SCRIPT if parts.task else code.task) if task}
    if code.algorithm and (is_import_name(code.algorithm) or parts.laid_over.loss):
        known[code.algorithm] = algorithm_named(code.algorithm).gradients_per_batch
    if parts.algorithm:
        known[SCRIPT] = parts.algorithm.gradients_per_batch
    faults = (settings.faulty_rate, settings.fault)
    return Fleet(texts, availability, hardware, settings.seed, settings.dropout_rate, engine, *faults, code, known)


def _availability(name: str | None, seed: int) -> Availability:
    if name is None or name == "always":
        return Always()
    return Diurnal(seed) if name == "diurnal" else load_traces(name, seed)


def usually_online(fleet: Fleet, devices: int) -> int:
    """Estimate how many phones are online at a time: all of them, where the availability is a script's own."""
    model = fleet.availability
    share = model.mean_share if isinstance(model, Traces) else Diurnal.MEAN_SHARE if isinstance(model, Diurnal) else 1
    return round(share * devices)


def connections_needed(fleet: Fleet, devices: int) -> int:
    """Estimate the most phones that are connected at once, with room for the busiest hour."""
    return min(devices, 2 * usually_online(fleet, devices) + 100)


def check_fleet(fleet: Fleet, devices: int, wanted: int, note: Callable[[str], None]) -> None:
    """Warn of a fleet that holds copies, or is too small for its cohort."""
    people, online = len(fleet.texts), usually_online(fleet, devices)
    if isinstance(fleet.availability, Traces) and fleet.availability.note:
        note(fleet.availability.note)
    if devices > people:
        note(f"The corpus has {people} people for {devices} phones, so several phones hold copies of one text.")
    if wanted > online:
        note(
            f"Warning: a cohort of {wanted} is wanted, but only about {online} of {devices} phones are online at a "
            "time. Rounds will use the phones that are there."
        )
