"""`experiment` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from fedkeys.cli.flags import named_or_newest, switch
from fedkeys.errors import InputError
from fedkeys.experiments.studies import QUESTIONS
from fedkeys.recording.paths import METRICS
from fedkeys.view.formats import printable

app = typer.Typer()
_STUDIES = "Studies"


@app.command(rich_help_panel=_STUDIES)
def experiment(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Without one, list them.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: experiments/NAME.")] = None,
    full: Annotated[bool, switch("--full", "Longer runs, and three seeds.")] = False,
    search: Annotated[bool, switch("--search", "First search for each arm's learning rate again.")] = False,
) -> None:
    """Answer a question about federated learning with a table and a plot. If stopped, it picks up where it was."""
    if name is None:
        for each, question in QUESTIONS.items():
            print(f"{each:<13}{question}")
        return
    if name not in QUESTIONS:
        raise InputError(f"There is no experiment {name!r}. Choose {', '.join(QUESTIONS)}.")
    from fedkeys.cpu import default_workers
    from fedkeys.experiments.run import run_experiment
    from fedkeys.experiments.study import FULL, QUICK
    from fedkeys.setup.tasks import run_to_end
    from fedkeys.view.findings import show_finding
    from fedkeys.view.progress_bar import progress_bar

    size, folder = FULL if full else QUICK, out or Path("experiments", name)
    finding = run_to_end(run_experiment(name, size, folder, default_workers(), progress_bar, search=search))
    show_finding(QUESTIONS[name], finding)


@app.command(rich_help_panel=_STUDIES)
def report(
    runs: Annotated[list[Path] | None, typer.Argument(metavar="RUN", help="Default: the newest run.")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE|DIR", help="Where to write the page.")] = Path("report.html"),
) -> None:
    """Write one HTML page that compares runs. It needs no network."""
    from fedkeys.report.page import report_page
    from fedkeys.report.runs import StoredRun

    page = report_page([StoredRun.read(run) for run in runs or [named_or_newest(None, holding=METRICS)]])
    file = out if out.suffix.lower() in (".html", ".htm") else out / "report.html"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Can't write {file}: {error.strerror}.") from error
    print(printable(f"Wrote {file}."))
