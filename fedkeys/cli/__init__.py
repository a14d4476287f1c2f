"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import errno
import io
import os
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import fedkeys
from fedkeys.cli import corpus, deployment, discover, keyboard, serve, studies, training
from fedkeys.cli.flags import switch
from fedkeys.errors import InputError, RunError, name_flags
from fedkeys.view.formats import printable

app = typer.Typer(
    help="A federated keyboard: simulated phones train a next-character model over MQTT.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for commands in (training, corpus, keyboard, serve, discover, studies, deployment):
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
    """Run a command, and turn each failure that isn't a bug into one line and an exit status."""
    _prepare_streams()
    name_flags(in_files={})
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="fedkeys", standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        _fail(str(error), 2)
    except RunError as error:
        _fail(str(error), 1)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        _fail("", 1)
    except OSError as error:
        # Files and sockets are explained where they are used, so one without a name is likely to be the output.
        cause = error.strerror or str(error)
        is_output = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT, errno.EIO, errno.EBADF)
        subject = f"{error.filename}: " if error.filename else "Can't write the output: " if is_output else ""
        _fail(f"{subject}{cause}.", 1)
    sys.exit(status)


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # it was closed, and the first file to be opened would take its place
            setattr(sys, name, Path(os.devnull).open(mode, encoding="utf-8"))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            # Windows would give pipes and files its code page, which lacks most languages' letters.
            as_it_is = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if as_it_is else "utf-8", errors="replace")


def _fail(message: str, code: int) -> NoReturn:
    for stream, text in ((sys.stdout, ""), (sys.stderr, message and f"Error: {printable(message)}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(code)
