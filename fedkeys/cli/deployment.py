"""The parts on their own: `broker`, `coordinator`, `spawn`, `watch`, and `mosquitto-config`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.flags import INTERRUPTED, MinCohort, RequireMasks, insisted_cohort, switch, with_settings
from fedkeys.config import Config
from fedkeys.config.kinds import choice, real, text, whole
from fedkeys.config.options import CONNECTION_SETTINGS, COORDINATOR_SETTINGS, FLEET_SETTINGS, IMPORTED, checked
from fedkeys.errors import InputError, RunError

app = typer.Typer()
_PARTS = "The parts on their own"
_SHARED = {"broker": ("URL", "mqtt[s]://HOST:PORT. Default: where `fedkeys broker` listens.")}
_OWN_CODE = {name: ("MODULE:NAME", f"The coordinator's {name}, if that is your own code.") for name in IMPORTED}
_FOR_FLEET = _SHARED | _OWN_CODE | {"seed": ("N", "Draws the phones' hardware, days and drop-outs. Default: 0.")}


@app.command(rich_help_panel=_PARTS)
def broker(
    port: Annotated[int | None, typer.Option(metavar="N", help="Default: where the other parts look.")] = None,
    kind: Annotated[str, typer.Option("--broker", metavar="NAME", help="embedded or mosquitto.")] = "embedded",
    for_anyone: Annotated[bool, switch("--open", "Ask for no password: any user of this machine may join.")] = False,
) -> None:
    """Run a broker on loopback for your own programs, until Ctrl-C."""
    import signal

    from fedkeys.broker.client.address import DEFAULT_PORT
    from fedkeys.broker.client.owner import OWNER, password_file
    from fedkeys.broker.server.launch import LAUNCHERS, allow_connections

    launch = LAUNCHERS[checked("broker", choice(*LAUNCHERS), kind)]
    allow_connections(None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = DEFAULT_PORT if port is None else checked("port", whole(0, 65_535), port)
    try:
        with launch(port, for_anyone=for_anyone) as running:
            file = password_file(running.address.port)
            if running.password and not file.is_file():
                raise InputError(f"Can't write {file}, where your other programs would find the broker's password.")
            print(f"The {kind} broker is listening at {running.address}. Ctrl-C stops it.", flush=True)
            if running.password:
                print(f"A phone of your own logs in as {OWNER}, with the password in {file}.", flush=True)
            running.process.wait()
    except KeyboardInterrupt:
        return
    raise RunError("The broker's process ended by itself.")


@app.command(rich_help_panel=_PARTS)
@with_settings(
    COORDINATOR_SETTINGS,
    everyday=("broker", "run_id", "rounds", "out", "resume"),
    from_file=True,
    reworded=_SHARED,
    simulated=False,
)
def coordinator(config: Config) -> None:
    """Run the rounds for whichever phones check in. It holds no text, and its seconds are real ones."""
    from fedkeys.deployment.coordinator import coordinate
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.screen import Screen

    with Screen() as screen:
        summary = run_to_end(coordinate(config, screen))
        screen.summary(summary, "coordinator")
    raise typer.Exit(INTERRUPTED if summary.stopped == "interrupted" else 0)


@app.command(rich_help_panel=_PARTS)
@with_settings(FLEET_SETTINGS, everyday=("devices", "broker", "run_id"), from_file=True, reworded=_FOR_FLEET)
def spawn(
    config: Config,
    shard: Annotated[str | None, typer.Option(metavar="K/N", help="Be the Kth of N equal parts of --devices.")] = None,
    time_scale: Annotated[float, typer.Option(metavar="X", help="How much faster the phones' day passes.")] = 120,
    logins: Annotated[Path | None, typer.Option(metavar="FILE", help="A name:password line for each phone.")] = None,
    require_masks: RequireMasks = False,
    min_cohort: MinCohort = None,
) -> None:
    """Run a fleet of phones, until the run ends. A second fleet adds new phones."""
    from fedkeys.deployment.fleet import spawn as spawn_fleet
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.screen import Screen

    scale, part = checked("time_scale", real(0, 1e6, above=True), time_scale), None
    least = insisted_cohort(require_masks, min_cohort)
    if shard is not None:
        found = re.fullmatch(r"(\d{1,7})/(\d{1,7})", shard)
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"--shard must be like 2/4, counting from 1, not {shard!r}.")
        part = int(found[1]), int(found[2])
    with Screen() as screen:
        averaged = run_to_end(
            spawn_fleet(config, screen, shard=part, time_scale=scale, logins_file=logins, min_cohort=least)
        )
        screen.say(f"The run has finished. {averaged} of this fleet's reports were averaged.")


@app.command(rich_help_panel=_PARTS)
@with_settings(CONNECTION_SETTINGS, reworded=_SHARED)
def watch(config: Config) -> None:
    """Show the live view of a run, from any machine."""
    from fedkeys.config.defaults import DEFAULT_RUN_ID
    from fedkeys.config.resolve import resolve_broker
    from fedkeys.deployment.watcher import Watcher
    from fedkeys.setup.brokers import running_broker
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.screen import Screen

    broker = running_broker(resolve_broker(config))
    with Screen() as screen:
        run_to_end(Watcher(broker.dial, config.run_id or DEFAULT_RUN_ID, screen).watch())
        screen.say("The run has finished.")


@app.command(rich_help_panel=_PARTS)
def mosquitto_config(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder for the configuration and the logins.")],
    devices: Annotated[int, typer.Option(metavar="N", help="How many phones get a login.")] = 100,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback needs TLS.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(metavar="N", help="Default: 8883 with TLS, else the usual one.")] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The broker's certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    client_ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Demand client certificates that it signed.")
    ] = None,
) -> None:
    """Write a Mosquitto configuration with a login for each phone, and an ACL."""
    from fedkeys.broker.client.address import DEFAULT_PORT, Address
    from fedkeys.broker.server.mosquitto_config import Listener
    from fedkeys.setup.brokers import write_mosquitto_config

    listener = Listener(
        checked("host", text("", r"[\w.:-]+", "a host name or an address"), host),
        checked("port", whole(1, 65_535), (8883 if cert_file else DEFAULT_PORT) if port is None else port),
        *(file.absolute() if file else None for file in (cert_file, key_file, client_ca_file)),
    )
    write_mosquitto_config(folder, listener, checked("devices", whole(1, 1_000_000), devices))
    url = f"mqtts://HOST:{listener.port} --ca-file AUTHORITY" if cert_file else Address(listener.host, listener.port)
    print(f"Wrote a configuration with logins for {devices} phones. Use it with:")
    print(f"  mosquitto -c {folder / 'mosquitto.conf'}")
    for command, login in (("coordinator", "coordinator"), ("watch", "watcher")):
        print(f"  fedkeys {command} --broker {url} --username {login} --password-file {folder / login}.password")
    print(f"  fedkeys spawn --broker {url} --logins {folder / 'phones.logins'}")
