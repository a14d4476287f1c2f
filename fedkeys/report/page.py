"""The page itself. It has no scripts, and everything that came from a run's folder is escaped."""

import base64
import io
from collections.abc import Sequence
from html import escape

from matplotlib.figure import Figure

from fedkeys.config.options import SETTINGS, flag
from fedkeys.recording.paths import PHONES
from fedkeys.report import figures
from fedkeys.report.runs import StoredRun
from fedkeys.view.formats import amount, duration, percent, printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>fedkeys report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; background: white; }
h2 { margin: 2.2rem 0 .4rem; line-height: 1.2; } p { color: #444; } li { overflow-wrap: anywhere; }
.table { overflow-x: auto; } table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem 0 .2rem min(2rem, 3vw); border-bottom: 1px solid #ddd; text-align: right; white-space: nowrap; }
tr > :first-child { padding-left: 0; text-align: left; }
.plots { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(100%, 20rem), 1fr)); }
.wide { grid-template-columns: repeat(auto-fill, minmax(min(100%, 28rem), 1fr)); } img { width: 100%; }
@media (max-width: 30rem) { table { font-size: 13px; } }
</style>
"""
_NOT_SET = "not set"


def report_page(runs: list[StoredRun]) -> str:
    totals = [_totals(run) for run in runs]
    parts = [
        "<h1>fedkeys report</h1>",
        "<ol>" + "".join(f"<li>{_text(run.name)}</li>" for run in runs) + "</ol>",
        _table({label: [each[label] for each in totals] for label in totals[0]}),
        "<h2>Learning</h2><p>Marks are on everyone's held-out text. Thin lines are each round's cohort on its own.</p>",
        _plots(figures.learning_curves(runs)),
        "<h2>The spread across phones</h2>",
        *(
            f"<p>Run {n} has no {PHONES}, which comes at its end.</p>"
            for n, run in enumerate(runs, 1)
            if not run.phones
        ),
        _plots(figures.spread(runs)),
        "<h2>Who was online, invited and heard</h2><p>At each round's close, for the first phones heard of.</p>",
        _plots(figures.timelines(runs), "wide"),
        "<h2>Settings that differ</h2>" if len(runs) > 1 else "<h2>Settings</h2>",
        _table(_settings(runs)),
    ]
    return _HEAD + "\n".join(parts) + "\n</html>\n"


def _totals(run: StoredRun) -> dict[str, object]:
    last, kept = run.records[-1], run.kept
    return {
        "Rounds": last.round,
        "Accuracy": percent(kept.accuracy),
        "Bits a character": "n/a" if kept.bits_per_char is None else f"{kept.bits_per_char:.2f}",
        "Characters trained": amount(last.chars_trained),
        "Invitations": f"{sum(record.invited for record in run.records):,}",
        "Reports averaged": f"{sum(record.reported for record in run.records):,}",
        "Bytes moved": amount(last.bytes_up + last.bytes_down, "B"),
        "Took": duration(last.wall_seconds),
    }


def _settings(runs: list[StoredRun]) -> dict[str, list[object]]:
    """Those that differ, or all of a lone run's."""
    rows: dict[str, list[object]] = {"Replaced by a script": [", ".join(run.replaced) or _NOT_SET for run in runs]}
    rows |= {flag(name): [run.settings.get(name, _NOT_SET) for run in runs] for name in SETTINGS}
    return {name: row for name, row in rows.items() if len(set(row)) > 1 or (len(row) == 1 and row != [_NOT_SET])}


def _table(rows: dict[str, list[object]]) -> str:
    """A column for each run."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    if not rows:
        return "<p>None.</p>"
    header = ["", *(f"Run {number}" for number, _ in enumerate(next(iter(rows.values())), 1))]
    body = "".join(line("td", [label, *row]) for label, row in rows.items())
    return f'<div class="table"><table>\n{line("th", header)}{body}</table></div>'


def _plots(plots: figures.Figures, kind: str = "") -> str:
    return f'<div class="plots {kind}">' + "\n".join(_image(plot, text) for text, plot in plots.items()) + "</div>"


def _text(value: object) -> str:
    return escape(printable(str(value)))


def _image(figure: Figure, description: str) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=200, metadata={"Software": None})
    return (
        f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
    )
