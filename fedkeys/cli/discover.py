"""The command `discover`."""

import json
import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.flags import INTERRUPTED, switch, with_settings
from fedkeys.config import Config
from fedkeys.config.options import in_groups
from fedkeys.tasks import DISCOVER

app = typer.Typer()
_EVERYDAY = ("corpus", "language", "availability", "dp_epsilon", "out", "resume")
_SELDOM = ("cohort", "deadline", "devices", "dropout_rate", "seed", "workers", "run_id", *in_groups("Login"))
_OTHERS = ("person_column", "text_column", "encoding", "group_size", "pause", "dp_delta", "dp_repeatable")
_REWORDED = {
    "dp_epsilon": ("X", "Keep each person within this epsilon. Default: 8."),
    "cohort": ("N", "Votes wanted at each level. Default: everyone's."),
    "pause": ("SECONDS", "The rest between two groups of phones. Default: 4 hours, or none with --separate."),
    "broker": ("KIND|URL", "Default: memory, or with --separate where `fedkeys broker` listens."),
}


@app.command()
@with_settings([*_EVERYDAY, *_OTHERS, *_SELDOM, "broker"], everyday=_EVERYDAY, seldom=_SELDOM, reworded=_REWORDED)
def discover(
    config: Config,
    run: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="Add the words to this run's keyboard.")] = None,
    separate: Annotated[bool, switch("--separate", "Simulate no phones: wait for a fleet from `spawn`.")] = False,
    unmasked: Annotated[bool, switch("--no-secure", "Leave the masks out, so that single votes are seen.")] = False,
    as_json: Annotated[bool, switch("--json", "Print the result as JSON.")] = False,
) -> None:
    """Find the words that many people type and the dictionary lacks, without reading anyone's text."""
    from fedkeys.config.parts import Parts
    from fedkeys.deployment.coordinator import coordinate
    from fedkeys.recording.words import keyboard_to_extend, record_words, settings_of
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.simulation.run import run_federation
    from fedkeys.view.screen import Screen

    again = ["discover", *([run] if run else []), *["--separate"] * separate]
    config = replace(config, task=DISCOVER, secure=False if unmasked else None)
    if not (separate or config.resume):
        config = replace(config, broker=config.broker or "memory")
    with keyboard_to_extend(run) if run else nullcontext() as folder:
        if folder and not config.resume:
            config = settings_of(folder.path, config, simulated=not separate)
        with redirect_stdout(sys.stderr if as_json else sys.stdout), Screen() as screen:
            summary = run_to_end((coordinate if separate else run_federation)(config, screen, Parts()))
            screen.summary(summary, *again)
            if summary.stopped == "interrupted":
                raise typer.Exit(INTERRUPTED)
            found = record_words(summary, folder)
            screen.words(found)
    if as_json:
        print(json.dumps(found, indent=2, ensure_ascii=False))
