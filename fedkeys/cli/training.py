"""`run` and `corpus`."""

import json
from typing import Annotated

import typer

from fedkeys.cli.flags import INTERRUPTED, with_settings
from fedkeys.config import Config
from fedkeys.config.settings import SETTINGS

app = typer.Typer()
_EVERYDAY = ("rounds", "algorithm", "preset", "corpus", "devices", "dropout_rate", "seed", "out", "resume")


@app.command()
@with_settings(list(SETTINGS), everyday=_EVERYDAY, from_file=True)
def run(config: Config) -> None:
    """Train a keyboard: the whole federation, on this machine.

    \b
    fedkeys run
    fedkeys run --algorithm fedavg --fraction 0.02 --epochs 2 --rounds 100
    fedkeys run --corpus shakespeare --dropout-rate 0.5
    """
    from fedkeys.runtime.run import run_federation
    from fedkeys.runtime.tasks import run_to_end
    from fedkeys.view.screen import Screen

    with Screen() as screen:
        summary = run_to_end(run_federation(config, screen))
        screen.summary(summary, resume_with="run")
    raise typer.Exit(INTERRUPTED if summary.stopped == "interrupted" else 0)


@app.command()
def corpus(
    name: Annotated[str, typer.Argument(metavar="CORPUS", help="chat or shakespeare.")],
    as_json: Annotated[bool, typer.Option("--json", help="Everyone, as JSON.")] = False,
) -> None:
    """Show what a corpus holds."""
    from fedkeys.device_sim.corpora import load_corpus
    from fedkeys.device_sim.text import Population
    from fedkeys.view.formats import printable

    loaded = load_corpus(name)
    people = {who: {"messages": len(said), "chars": sum(map(len, said))} for who, said in loaded.people.items()}
    phones = len(Population.of(loaded).owners)
    if as_json:
        print(json.dumps({"people": people, "phones": phones, "skipped": loaded.skipped}))
        return
    print(f"{len(people):,} people, of whom {phones:,} have enough text for a phone. Those who typed most:")
    print(f"{'messages':>10}{'characters':>12}  person")
    for who, counts in sorted(people.items(), key=lambda entry: -entry[1]["chars"])[:15]:
        print(f"{counts['messages']:>10,}{counts['chars']:>12,}  {printable(who)}")
    for reason, count in loaded.skipped.items():
        print(f"Skipped {count:,}: {reason}.")
