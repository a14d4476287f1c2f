"""`fedkeys serve`: a broker, a coordinator, a simulated fleet and the page, in one program."""

import asyncio
from dataclasses import replace

from fedkeys.broker.server.launch import embedded_broker
from fedkeys.config import Config
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve_broker
from fedkeys.deployment.coordinator import coordinate
from fedkeys.deployment.fleet import spawn
from fedkeys.recording.observer import Observer
from fedkeys.recording.summary import Summary
from fedkeys.setup.brokers import running_broker
from fedkeys.setup.tasks import alongside
from fedkeys.web.gateway import Gateway
from fedkeys.web.listener import Listener
from fedkeys.web.screen import ENDLESS, ServeScreen
from fedkeys.web.site import serving
from fedkeys.web.visitors import VisitorsFirst

RECIPE = Config(
    rounds=ENDLESS,
    pause=2.0,
    secure=True,
    # A round waits for everyone whom it invited, so a real phone doesn't race the simulated ones.
    cohort=12,
    over_select=1.0,
    deadline=20.0,
    # A visitor's line weighs as much as a simulated phone's pages, and small steps keep that from doing harm.
    weighting="uniform",
    gradient_clip=1.0,
    server_lr=0.0065,
    server_decay=0.0,
    averaging=0.0,
)
_RUN_ID = "serve"
_TIME_SCALE = 120


async def serve(
    run: Config, fleet: Config, tables: dict[str, bytes], listener: Listener, screen: ServeScreen
) -> Summary:
    """Run a federation that browsers can join, until it is cancelled or its rounds are done."""
    with embedded_broker() as broker:
        run = run if run.resume else replace(RECIPE, **run.given())
        run = replace(run, broker=str(broker.address), run_id=_RUN_ID)
        gateway = Gateway(running_broker(resolve_broker(run)).dial, _RUN_ID, screen.visitors)

        async def host_visitors() -> None:
            await gateway.started.wait()
            async with serving(listener, tables, {"down": gateway.down, "up": gateway.up}) as link:
                screen.invite(link)
                await asyncio.Event().wait()

        async def host_fleet() -> None:
            await gateway.started.wait()
            config = replace(fleet, broker=run.broker, run_id=_RUN_ID)
            await spawn(config, Observer(), shard=None, time_scale=_TIME_SCALE, logins_file=None, min_cohort=0)
            await asyncio.Event().wait()  # the coordinator has the last word

        coordinator = asyncio.create_task(coordinate(run, screen, Parts.of(selection=VisitorsFirst())))
        try:
            await alongside(asyncio.wait([coordinator]), gateway.link.keep_connected(), host_visitors(), host_fleet())
        except asyncio.CancelledError:
            pass  # the coordinator makes a summary of it
        finally:
            coordinator.cancel()
            await asyncio.wait([coordinator])
            gateway.link.close()
        return coordinator.result()
