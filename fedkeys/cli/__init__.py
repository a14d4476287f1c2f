"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import io
import os
import sys
from typing import Annotated

import typer

import fedkeys
from fedkeys.broker.protocol.errors import BrokerError
from fedkeys.cli import corpus, deployment, keyboard, studies, training
from fedkeys.cli.flags import switch
from fedkeys.errors import InputError, RunError
from fedkeys.view.formats import printable

app = typer.Typer(
    help="A federated keyboard: simulated phones train a next-character model over MQTT.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for commands in (training, corpus, keyboard, studies, deployment):
    app.add_typer(commands.app)


def _show_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        print(f"fedkeys {fedkeys.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[bool, switch("--version", "Show the version.", callback=_show_version, is_eager=True)] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would give pipes and files its code page, which lacks most languages' letters.
            as_it_is = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if as_it_is else "utf-8", errors="replace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fedkeys", standalone_mode=False))
    except (InputError, BrokerError) as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)


def _fail(message: str, code: int) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(code)
