"""The command `run`."""

import typer

from fedkeys.cli.flags import INTERRUPTED, with_settings
from fedkeys.config import Config
from fedkeys.config.options import SETTINGS, in_groups

app = typer.Typer()
_EVERYDAY = ("rounds", "algorithm", "preset", "corpus", "devices", "dropout_rate", "seed", "out", "resume")


@app.command()
@with_settings(list(SETTINGS), everyday=_EVERYDAY, seldom=["run_id", *in_groups("Login")], from_file=True)
def run(config: Config) -> None:
    """Train a keyboard: the whole federation, on this machine.

    The defaults shown are those of --algorithm tuned.

    \b
    fedkeys run
    fedkeys run --algorithm fedavg --fraction 0.02 --epochs 2 --rounds 100
    fedkeys run --corpus shakespeare --dropout-rate 0.5
    """
    from fedkeys.config.parts import Parts
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.simulation.run import run_federation
    from fedkeys.view.screen import Screen

    with Screen() as screen:
        summary = run_to_end(run_federation(config, screen, Parts()))
        screen.summary(summary, "run", simulated=True)
    raise typer.Exit(INTERRUPTED if summary.stopped == "interrupted" else 0)
