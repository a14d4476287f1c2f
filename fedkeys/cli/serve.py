"""The command `serve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.flags import switch, with_settings
from fedkeys.config import Config
from fedkeys.config.kinds import text, whole
from fedkeys.config.options import checked
from fedkeys.errors import InputError, flag
from fedkeys.models.files import WEIGHTS, keyboard_file

app = typer.Typer()
_PORT = 8750
_HOST = text("", r"([A-Za-z0-9-]{1,63}\.)*[A-Za-z0-9-]{1,63}", "a host name or an IPv4 address")
_OF_THE_FLEET = ("corpus", "devices", "workers")
_REWORDED = {
    "rounds": ("N", "Stop after so many. Default: at Ctrl-C."),
    "pause": ("SECONDS", "The rest between two rounds. Default: 2."),
    "language": ("CODE", "The page's dictionary. Default: that of RUN, or en."),
}


@app.command()
@with_settings(["out", "resume", "rounds", "pause", "language", *_OF_THE_FLEET], reworded=_REWORDED)
def serve(
    config: Config,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Start from its model. Default: public.")] = None,
    lan: Annotated[bool, switch("--lan", "Serve the local network over HTTPS, and show a QR code.")] = False,
    host: Annotated[str | None, typer.Option(metavar="NAME", help="With --lan: this machine's address.")] = None,
    port: Annotated[int, typer.Option(metavar="N", help="Where to listen; 0 for any free port.")] = _PORT,
    cert_file: Annotated[Path | None, typer.Option(metavar="FILE", help="With --lan: your own certificate.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
) -> None:
    """Let real phones join a simulated fleet, with a keyboard in the browser that trains on the device."""
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.web.listener import on_lan, on_loopback
    from fedkeys.web.screen import ServeScreen
    from fedkeys.web.serve import serve as serve_page
    from fedkeys.web.tables import page_tables

    if (host or cert_file or key_file) and not lan:
        raise InputError("--host, --cert-file and --key-file work only with --lan.")
    if key_file and not cert_file:
        raise InputError("--key-file needs --cert-file.")
    if run and config.resume:
        raise InputError("A resumed run goes on from its own model. Name its folder with --out, and no RUN.")
    port = checked("port", whole(0, 65_535), port)
    host = host and checked("host", _HOST, host)
    fleet = Config(**{name: getattr(config, name) for name in _OF_THE_FLEET})
    config = _with_start(replace(config, corpus=None, devices=None, workers=None), run)
    listener = on_lan(host, port, cert_file, key_file) if lan else on_loopback(port)
    again = {"host": host, "cert_file": cert_file, "key_file": key_file, **fleet.given()}
    flags = ["--lan"] * lan + [str(part) for name, value in again.items() if value for part in (flag(name), value)]
    with listener.socket, ServeScreen(self_signed=lan and not cert_file) as screen:
        tables = page_tables(config.language or "en", screen.note)
        summary = run_to_end(serve_page(config, fleet, tables, listener, screen))
        screen.summary(summary, "serve", *flags)


def _with_start(config: Config, run: str | None) -> Config:
    """Fill in where the model comes from, and the language that goes with it."""
    from fedkeys.models.languages import language_of
    from fedkeys.models.public_start import Start, named_start
    from fedkeys.models.weights import load_weights
    from fedkeys.recording.paths import CONFIG, newest_run

    if config.resume:
        source = Path(config.out or newest_run(holding=CONFIG))
    elif run is None or named_start(run) is Start.PUBLIC:
        source, config = None, replace(config, init=Start.PUBLIC)
    else:
        source = keyboard_file(Path(run)).parent
        load_weights(source / WEIGHTS)  # to refuse any network but the built-in one, which is all that the page runs
        config = replace(config, init=source)
    language = config.language or (language_of(source) if source else "none")
    return replace(config, language="en" if language == "none" else language)  # the page needs a dictionary
