"""The commands `sweep`, `experiment` and `report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.flags import INTERRUPTED, named_or_newest, switch, with_settings
from fedkeys.config import Config
from fedkeys.config.options import SETTINGS, in_groups
from fedkeys.errors import InputError
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.recording.paths import METRICS
from fedkeys.view.formats import printable

app = typer.Typer()
_STUDIES = "Studies"
# An experiment makes its own phones and folders, and chooses its own model.
_CHANGEABLE = [
    *("rounds", "seed", "eval_every", "corpus", "split", "availability", "dropout_rate", "faulty_rate", "fault"),
    *in_groups("Round", "Learning", "Privacy", "Network"),
    *("workers", "kernel", "train_precision", "wire_precision"),
]


@app.command(rich_help_panel=_STUDIES)
@with_settings(
    list(SETTINGS),
    everyday=["rounds", "algorithm", "out", "workers"],
    seldom=[name for name in SETTINGS if name not in ("rounds", "algorithm", "out", "workers")],
    from_file=True,
    reworded={
        "out": ("DIR", "The sweep's folder. Default: sweeps/<what is varied>."),
        "resume": ("", "Not needed: a sweep always goes on where it stopped."),
        "seed": ("N", "The first seed. Default: 0."),
        "workers": ("N|ray|URL", "How many cores to use, or a Ray cluster. Default: all cores."),
        "broker": ("KIND|URL", "As for `run`. Default: memory."),
    },
)
def sweep(
    config: Config,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="FLAG=A,B", help="A flag of `run` and its values. Repeat it for a grid.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds each combination runs with.")] = 1,
) -> None:
    """Run every combination of some settings, on all cores, and write sweep.csv. If stopped, it picks up where it was.

    Every flag of `run` is taken too, and holds for all the runs.

    \b
    fedkeys sweep --vary client-lr=0.5,1 --vary cohort=5,10 --seeds 3 --rounds 50
    """
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.sweeps.grid import parse_vary, variations
    from fedkeys.sweeps.lanes import PlannedRun
    from fedkeys.sweeps.sweep import run_sweep
    from fedkeys.view.progress_bar import progress_bar
    from fedkeys.view.sweeps import show_sweep

    if not vary and seeds == 1:
        raise InputError("Say what to vary, as in --vary cohort=5,10, or how many --seeds to run.")
    wanted = variations(config, parse_vary(vary or []), seeds)
    try:
        with progress_bar(f"{len(wanted)} runs") as show:
            result = run_to_end(run_sweep(PlannedRun(config), wanted, show, _note))
    except KeyboardInterrupt:
        _note("Interrupted. The same command goes on from here.")
        raise typer.Exit(INTERRUPTED) from None
    show_sweep(wanted, result)
    if result.errors:
        first = result.errors[0]
        raise type(first)(f"{len(result.errors)} of the {len(wanted)} runs failed. The first: {first}")


@app.command(rich_help_panel=_STUDIES)
@with_settings(
    _CHANGEABLE,
    seldom=_CHANGEABLE,
    reworded={name: (SETTINGS[name].kind.metavar, SETTINGS[name].help) for name in _CHANGEABLE}
    | {"seed": ("N", "The first seed."), "workers": ("N", "How many cores to use.")},
)
def experiment(
    config: Config,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Without one, list them.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: experiments/NAME.")] = None,
    full: Annotated[bool, switch("--full", "Longer runs, and three seeds.")] = False,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, max=1_000, help="How many seeds.")] = None,
    search: Annotated[bool, switch("--search", "First search for each arm's learning rate again.")] = False,
) -> None:
    """Answer a question about federated learning with a table and a plot. If stopped, it picks up where it was.

    To ask "what if", add flags of `run`. They hold for every arm, and the results get a folder of their own.

    \b
    fedkeys experiment iid --seeds 5
    fedkeys experiment iid --epochs 10
    """
    if name is None:
        width = 2 + max(map(len, QUESTIONS))
        for each, question in QUESTIONS.items():
            print(f"{each:<{width}}{question}")
        return
    if name not in QUESTIONS:
        raise InputError(f"There is no experiment {name!r}. Choose {', '.join(QUESTIONS)}.")
    if isinstance(config.workers, str):
        raise InputError("Experiments run on this machine, so --workers takes a number.")
    from fedkeys.cpu import default_workers
    from fedkeys.experiments.run import Experiment
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.findings import show_finding
    from fedkeys.view.progress_bar import progress_bar

    changes = config.given()
    first, cores = changes.pop("seed", 0), changes.pop("workers", default_workers())
    usual_seeds, length = (3, 1.5) if full else (1, 1)
    all_seeds = range(first, first + (seeds or usual_seeds))
    planned = Experiment(name, out or Path("experiments", name), cores, progress_bar, all_seeds, length)
    finding = run_to_end(planned.run(changes, search=search))
    show_finding(QUESTIONS[name], finding)


@app.command(rich_help_panel=_STUDIES)
def report(
    runs: Annotated[
        list[Path] | None, typer.Argument(metavar="RUN", help="Runs, or a sweep's folder. Default: the newest run.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE|DIR", help="The page, or a .pdf, .svg or .png of its first figure.")
    ] = Path("report.html"),
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write every figure there, as PDF.")] = None,
    rename: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Another name in the legends. Repeat it for more.")
    ] = None,
    round: Annotated[int | None, typer.Option(metavar="N", min=1, help="The round to draw as a timeline.")] = None,
) -> None:
    """Write one HTML page that compares runs. Those that differ only in their seeds are drawn as a mean and a band."""
    from fedkeys.report.files import FIGURE_SUFFIXES, write_all
    from fedkeys.report.groups import grouped, renamed
    from fedkeys.report.page import report_files
    from fedkeys.report.runs import read_runs

    if out.is_dir() or not out.suffix[1:].isalpha():
        out /= "report.html"
    if out.suffix.lower() not in (".html", ".htm", *FIGURE_SUFFIXES):
        raise InputError(f"--out takes a folder, or a name that ends in .html, .pdf, .svg or .png, not {out}.")
    groups = grouped(read_runs(runs or [named_or_newest(None, holding=METRICS)]))
    files = report_files(renamed(groups, rename or []), out, figures, round)
    write_all(files)
    print(printable(f"Wrote {out}, and {len(files) - 1} figures in {figures}." if figures else f"Wrote {out}."))


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
