"""`fedkeys spawn`: a fleet of simulated phones in wall time, for a coordinator that runs elsewhere."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fedkeys.broker.client.link import Dial
from fedkeys.broker.protocol import limits
from fedkeys.broker.server.launch import EMBEDDED_CONNECTIONS, allow_connections
from fedkeys.broker.server.mosquitto_config import FLEET_LOGIN
from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.settings import settled
from fedkeys.deployment.claims import IsTaken
from fedkeys.deployment.fleet import FleetHost
from fedkeys.device_sim.fleet.fleet import is_phone_name, phone_number
from fedkeys.device_sim.workers.pools import open_pool
from fedkeys.errors import InputError
from fedkeys.recording.observer import Observer
from fedkeys.setup import coordinator as wiring
from fedkeys.setup.brokers import DEFAULT_RUN_ID, read_logins, running_broker
from fedkeys.setup.engines import with_kernel
from fedkeys.setup.fleet import connections_needed, fleet_for, usual_availability, usually_online


async def spawn(
    config: Config, observer: Observer, *, shard: tuple[int, int] | None, time_scale: float, logins_file: Path | None
) -> int:
    """Returns, when the run has finished, how many of this fleet's reports were averaged."""
    broker = running_broker(config)
    config = with_defaults(config, run_id=DEFAULT_RUN_ID)
    logins = read_logins(logins_file) if logins_file else {}
    allowed: Sequence[int] = range(limits.PHONES)
    if logins:
        allowed = sorted(map(phone_number, filter(is_phone_name, logins)))
        if FLEET_LOGIN not in logins or len(allowed) < (config.devices or 1):
            raise InputError(
                f"{logins_file} must hold the login {FLEET_LOGIN!r} and one for each phone. It has {len(allowed)}."
            )

    def dial_as(name: str) -> Dial:
        return replace(broker, login=logins.get(name, broker.login)).dial

    texts = wiring.texts_for(replace(config, devices=None))
    devices = config.devices or (len(allowed) if logins else len(texts))
    config = replace(config, availability=config.availability or usual_availability(devices, observer.note))
    fleet = fleet_for(with_kernel(config, observer.note), texts)
    allow_connections(connections_needed(fleet, math.ceil(devices / (shard[1] if shard else 1))))
    online = usually_online(fleet, devices)  # in all the shards, which share the broker
    host = FleetHost(
        dial_as,
        settled(config.run_id),
        observer,
        fleet,
        open_pool(settled(config.workers)),
        time_scale,
        dealt=config.split != "person",
        # The embedded broker has no logins, and one that has might refuse the question.
        needs_large_broker=online > EMBEDDED_CONNECTIONS and not (logins or broker.login or broker.tls),
    )
    await host.run(_chooser(allowed, devices, shard))
    return host.averaged


def _chooser(
    allowed: Sequence[int], devices: int, shard: tuple[int, int] | None
) -> Callable[[IsTaken], list[int] | None]:
    if shard is None:

        def first_free(is_taken: IsTaken) -> list[int] | None:
            free = list(islice((number for number in allowed if not is_taken(number)), devices))
            return free if len(free) == devices else None

        return first_free
    index, shards = shard
    if shards > devices:
        raise InputError(f"{devices} phones can't be divided into {shards} shards.")
    mine = list(allowed[(index - 1) * devices // shards : index * devices // shards])
    return lambda is_taken: None if any(map(is_taken, mine)) else mine
