"""The page itself. It has no scripts, and everything that came from a run's folder is escaped."""

import base64
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from fedkeys.config.options import SETTINGS
from fedkeys.errors import InputError, flag
from fedkeys.recording.folder import RunFolder
from fedkeys.recording.paths import ASSIGNMENTS, PHONES
from fedkeys.report import timelines
from fedkeys.report.figures import Figures, learning_curves, spread
from fedkeys.report.files import FIGURE_SUFFIXES, PAGE_OPENING, drawn, file_name, sealed
from fedkeys.report.groups import Group
from fedkeys.report.runs import StoredRun
from fedkeys.sweeps.grid import spelled
from fedkeys.view.formats import amount, duration, mean_and_deviation, printable

_STYLE = """<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; background: white; }
h2 { margin: 2.2rem 0 .4rem; line-height: 1.2; } p { color: #444; } li { overflow-wrap: anywhere; }
.table { overflow-x: auto; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem 0 .2rem min(1.3rem, 3vw); border-bottom: 1px solid #ddd; text-align: right; }
td { white-space: nowrap; } th { vertical-align: bottom; line-height: 1.2; }
tr > :first-child { padding-left: 0; text-align: left; }
.plots { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(100%, 28rem), 1fr)); }
figure { margin: 0; } img { width: 100%; } figcaption { font-size: 13px; text-align: right; }
@media (max-width: 30rem) { table { font-size: 13px; } }
</style>
"""
_NOT_SET = "not set"
_OWN, _AT_THE_START = "Own models (%)", "Before round 1 (%)"
_MEANS = (
    "Figures are means over the seeds that have finished, and ± gives their standard deviation. "
    "Where none has, they are those of the seeds that are under way."
)
_LEARNING = (
    "Each line is the mean of its seeds, as far as all of them go, in a band of one standard deviation either way. "
    "Where a run has few scores, a thin line shows how each round's cohort scored the model on its own text."
)
_GROUPS_WITH_TIMELINES = 6
# Names are text and not formulas, and journals refuse the Type 3 fonts that a PDF would otherwise have.
_DRAWING: Any = {"text.parse_math": False, "pdf.fonttype": 42}


def report_files(
    groups: list[Group], out: Path, figure_folder: Path | None = None, round: int | None = None
) -> dict[Path, bytes]:
    """Make the page, or its first figure if `out` is named like one, and each figure as a PDF in `figure_folder`."""
    suffix = out.suffix.lower()
    with rc_context(_DRAWING), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell such a name out
        sections = _sections(groups, round)
        plots = {name: plot for section in sections.values() for name, plot in section.items()}
        if suffix not in FIGURE_SUFFIXES:
            files = {out: _page(groups, sections).encode()}
        elif plots:
            files = {out: sealed(next(iter(plots.values())), suffix)}
        else:
            raise InputError("These runs have no scores to draw.")
        if figure_folder:
            files |= {figure_folder / file_name(name): sealed(plot, ".pdf") for name, plot in plots.items()}
    return files


def _page(groups: list[Group], sections: dict[str, Figures]) -> str:
    runs = [run for group in groups for run in group.runs]
    parts = [
        "<h1>fedkeys report</h1>",
        _results(groups),
        *(_divergence(run) for run in runs if run.state == "diverged"),
        *(heading + _plots(plots) for heading, plots in sections.items()),
        "<h2>Settings that differ</h2>" if len(groups) > 1 else "<h2>Settings</h2>",
        _settings(groups),
        "<h2>Runs</h2><ol>",
        *(f"<li>{'<br>'.join(map(_folder, group.runs))}</li>" for group in groups),
        "</ol>",
    ]
    return PAGE_OPENING + _STYLE + "\n".join(parts) + "\n</html>\n"


def _results(groups: list[Group]) -> str:
    """Make the table of results, with a row for each group."""

    def scores(value: Callable[[StoredRun], float | None], decimals: int) -> Callable[[list[StoredRun]], str]:
        return lambda runs: mean_and_deviation([each for run in runs if (each := value(run)) is not None], decimals)

    def mean(value: Callable[[StoredRun], float], shown: Callable[[float], str]) -> Callable[[list[StoredRun]], str]:
        return lambda runs: shown(fmean(map(value, runs))) if runs else "n/a"

    whole = "{:,.0f}".format
    columns = {
        "Accuracy (%)": scores(lambda run: run.kept.accuracy and 100 * run.kept.accuracy, 1),
        _OWN: scores(lambda run: run.kept.personal_accuracy and 100 * run.kept.personal_accuracy, 1),
        _AT_THE_START: scores(lambda run: run.start_accuracy and 100 * run.start_accuracy, 1),
        "Bits a character": scores(lambda run: run.kept.bits_per_char, 3),
        "Rounds": mean(lambda run: run.records[-1].round, whole),
        "Invited": mean(lambda run: sum(record.invited for record in run.records), whole),
        "Reports averaged": mean(lambda run: sum(record.reported for record in run.records), whole),
        "Characters trained": mean(lambda run: run.records[-1].chars_trained, amount),
        "Bytes moved": mean(
            lambda run: run.records[-1].bytes_up + run.records[-1].bytes_down, lambda n: amount(n, "B")
        ),
        "Took": mean(lambda run: run.records[-1].wall_seconds, duration),
    }
    for seldom in (_OWN, _AT_THE_START):
        if all(columns[seldom](group.sound) == "n/a" for group in groups):
            del columns[seldom]
    rows = [
        [f"{number}. {group.name}", _count(group), *(cell(group.sound) for cell in columns.values())]
        for number, group in enumerate(groups, 1)
    ]
    return _table(["", "Seeds", *columns], rows) + f"<p>{_MEANS}</p>" * any(len(group.runs) > 1 for group in groups)


def _divergence(run: StoredRun) -> str:
    cause = RunFolder(run.folder).read_divergence() or ""
    return f"<p><b>{_text(run.folder)} diverged</b>, so it has no scores. {_text(cause)}</p>"


def _count(group: Group) -> str:
    states = Counter(run.state for run in group.runs if run.state != "finished")
    details = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"{len(group.runs)} ({details})" if details else str(len(group.runs))


def _sections(groups: list[Group], round: int | None) -> dict[str, Figures]:
    """Draw the figures, under the headings of their sections. Single phones are those of a group's first seed."""
    firsts = {group.name: group.sound[0] for group in groups[:_GROUPS_WITH_TIMELINES] if group.sound}
    rounds = {f"One round of {name}": timelines.one_round(run, round, name) for name, run in firsts.items()}
    presence = {f"The phones of {name}, by round": timelines.presence(run, name) for name, run in firsts.items()}
    if round and not any(rounds.values()):
        raise InputError(f"No run has invitations of round {round} in its {ASSIGNMENTS}.")
    which = f"Each plot is of the first seed of one of the first {_GROUPS_WITH_TIMELINES} groups."
    unended = [run.folder for group in groups for run in group.sound if not run.phones]
    missing = "".join(f"<p>{_text(folder)} has no {PHONES}, which comes at its end.</p>" for folder in unended)
    sections = {
        f"<h2>Learning</h2><p>{_LEARNING}</p>": learning_curves(groups),
        f"<h2>The spread across phones</h2>{missing}": spread(groups),
    }
    for heading, plots in {
        f"<h2>One round, phone by phone</h2><p>Choose the round with --round. {which}</p>": rounds,
        "<h2>Who was online, invited and heard</h2><p>A cell shows a phone at the close of a round.</p>": presence,
    }.items():
        if any(plots.values()):
            sections[heading] = {name: plot for name, plot in plots.items() if plot}
    return sections


def _settings(groups: list[Group]) -> str:
    """Make the table of the settings that differ between groups, or of all that a lone group has."""

    def cell(values: list[object]) -> str:
        return ", ".join(dict.fromkeys(_NOT_SET if value is None else spelled(value) for value in values))

    known = [[run for run in group.runs if run.records] or group.runs for group in groups]
    rows = {"Replaced by a script": [", ".join(runs[0].replaced) or _NOT_SET for runs in known]}
    rows |= {flag(name): [cell([run.settings.get(name) for run in runs]) for runs in known] for name in SETTINGS}
    shown = [[name, *row] for name, row in rows.items() if len(set(row)) > 1 or (len(row) == 1 and row != [_NOT_SET])]
    header = ["", *(f"{number}. {group.name}" for number, group in enumerate(groups, 1))]
    return _table(header, shown) if shown else "<p>None.</p>"


def _folder(run: StoredRun) -> str:
    return _text(run.folder) + ("" if run.state == "finished" else f" ({run.state})")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="table"><table>\n{line("th", header)}{body}</table></div>'


def _plots(plots: Figures) -> str:
    return '<div class="plots">' + "\n".join(_figure(plot, name) for name, plot in plots.items()) + "</div>"


def _figure(figure: Figure, name: str) -> str:
    png, pdf = (base64.b64encode(drawn(figure, suffix)).decode() for suffix in (".png", ".pdf"))
    image = f'<img alt="{_text(name)}" src="data:image/png;base64,{png}">'
    link = f'<a download="{file_name(name)}" href="data:application/pdf;base64,{pdf}">Save as PDF</a>'
    return f"<figure>{image}<figcaption>{link}</figcaption></figure>"


def _text(value: object) -> str:
    return escape(printable(str(value)))
