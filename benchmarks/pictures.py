"""Draw the README's pictures from the real programs, running in a pseudo-terminal.

  python benchmarks/pictures.py repl RUN                    docs/repl.svg, with a temporary profile
  python benchmarks/pictures.py live --round 150            docs/live-view.svg, from a default run
  python benchmarks/pictures.py live --round 9 --hidden 24  other flags go to `fedkeys run`

The run goes to a temporary folder, and is stopped once its picture is taken.
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from itertools import groupby
from pathlib import Path

import pexpect
import pyte

DOCS = Path(__file__).parent.parent / "docs"
COLUMNS, ROWS = 80, 24
LINES = ("Are you coming to Quimby's tonight?", "Quimby's opens at eight")
UNFINISHED = "Great, see you on thrusday at Q"

_PATIENCE_SECONDS, _STILL_SECONDS = 1_800, 0.02
_CELL_WIDTH, _CELL_HEIGHT, _MARGIN = 12, 23, 20
_PAPER, _INK = "#16181d", "#dcdfe4"
_COLOURS = {
    "red": "#f0717b",
    "green": "#98d379",
    "brown": "#e5c07b",
    "blue": "#61afef",
    "magenta": "#c678dd",
    "cyan": "#56c6d2",
    "brightblack": "#8a909c",
}
_DIM = re.compile(rb"\x1b\[2m")


class Terminal:
    def __init__(self, program: pexpect.spawn) -> None:
        self.program, self.screen = program, pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self.screen)

    def wait_for(self, is_ready: Callable[[str], object]) -> None:
        """Looks only when the program has paused, so never at half a frame."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            try:
                output = self.program.read_nonblocking(1 << 16, _STILL_SECONDS)
                self._stream.feed(_DIM.sub(b"\x1b[90m", output))  # pyte knows grey, but not dim
            except pexpect.TIMEOUT:
                if is_ready("\n".join(self.screen.display)):
                    return
            except pexpect.EOF:
                break
        sys.exit("The picture never came. The screen showed:\n" + "\n".join(self.screen.display).rstrip())


@contextmanager
def fedkeys(*arguments: str) -> Iterator[Terminal]:
    command = ["-u", "NO_COLOR", "TERM=xterm", sys.executable, "-P", "-m", "fedkeys", *arguments]
    program = pexpect.spawn("env", command, dimensions=(ROWS, COLUMNS))
    try:
        yield Terminal(program)
    finally:
        if program.isalive():
            program.sendintr()  # twice for the REPL, where the first only clears the line
            if program.expect([pexpect.EOF, pexpect.TIMEOUT], 5):
                program.sendintr()
                program.expect([pexpect.EOF, pexpect.TIMEOUT])
        program.close(force=True)


def repl(run: str, lines: list[str], unfinished: str, scratch: str) -> str:
    ending = " ".join(unfinished.split()[-2:])  # autocorrect may change the words before
    with fedkeys("type", run, "--profile", scratch) as terminal:
        terminal.wait_for(lambda text: "/help" in text)
        terminal.program.send("".join(f"{line}\r" for line in lines) + unfinished)
        terminal.wait_for(lambda text: text.count("\n> ") == len(lines) and ending in text and "Tab" in text)
        return svg(terminal.screen)


def live_view(number: int, flags: list[str], scratch: str) -> str:
    def has_come(text: str) -> bool:
        shown = re.search(r"fedkeys · .*round (\d+) of", text)
        return bool(shown and int(shown[1]) >= number and "chars trained" in text and "▏" in text)

    with fedkeys("run", "--out", scratch, *flags) as terminal:
        terminal.wait_for(has_come)
        top = next(row for row, line in enumerate(terminal.screen.display) if line.startswith("fedkeys · "))
        return svg(terminal.screen, top)


def svg(screen: pyte.Screen, top: int = 0) -> str:
    """Each character is placed on its own, so the columns line up in whatever font the reader has."""
    rows = range(top, 1 + max(row for row, line in enumerate(screen.display) if line.strip()))
    shapes = []
    for row in rows:
        y, cells = (row - top) * _CELL_HEIGHT, [(column, screen.buffer[row][column]) for column in range(COLUMNS)]
        for (colour, bold, reverse), group in groupby(cells, lambda cell: (cell[1].fg, cell[1].bold, cell[1].reverse)):
            span, ink = list(group), _COLOURS.get(colour, _INK)
            if reverse:
                shapes.append(_block(span[0][0], y, len(span) * _CELL_WIDTH, ink))
            if shown := [(column, char.data) for column, char in span if char.data.strip()]:
                places = " ".join(str(column * _CELL_WIDTH) for column, _ in shown)
                look = f'fill="{_PAPER if reverse else ink}"' + ' font-weight="bold"' * bold
                shapes.append(f'<text x="{places}" y="{y + 18}" {look}>{escape("".join(c for _, c in shown))}</text>')
    if not screen.cursor.hidden:
        shapes.append(_block(screen.cursor.x, (screen.cursor.y - top) * _CELL_HEIGHT, 2, _INK))
    width, height = COLUMNS * _CELL_WIDTH + 2 * _MARGIN, len(rows) * _CELL_HEIGHT + 2 * _MARGIN
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-size="20"\n'
        f'     font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">\n'
        f'<rect width="{width}" height="{height}" rx="10" fill="{_PAPER}"/>\n'
        f'<g transform="translate({_MARGIN} {_MARGIN})">\n' + "\n".join(shapes) + "\n</g>\n</svg>\n"
    )


def _block(column: int, y: int, width: int, colour: str) -> str:
    return f'<rect x="{column * _CELL_WIDTH}" y="{y}" width="{width}" height="{_CELL_HEIGHT}" fill="{colour}"/>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    pictures = parser.add_subparsers(dest="picture", required=True)
    typing = pictures.add_parser("repl", help="fedkeys type")
    typing.add_argument("run", metavar="RUN")
    typing.add_argument("--line", action="append", help="A line to enter first. Repeat it for more.")
    typing.add_argument("--unfinished", default=UNFINISHED, help="What is being typed.")
    typing.add_argument("--svg", type=Path, default=DOCS / "repl.svg", help="Where to write.")
    live = pictures.add_parser("live", help="fedkeys run", allow_abbrev=False)
    live.add_argument("--round", type=int, required=True, help="Take the first frame at or after this round.")
    live.add_argument("--svg", type=Path, default=DOCS / "live-view.svg", help="Where to write.")
    options, flags = parser.parse_known_args()
    if flags and options.picture == "repl":
        parser.error(f"unrecognized arguments: {' '.join(flags)}")
    with tempfile.TemporaryDirectory() as scratch:
        if options.picture == "repl":
            picture = repl(options.run, options.line or list(LINES), options.unfinished, scratch)
        else:
            picture = live_view(options.round, flags, scratch)
    options.svg.write_text(picture, encoding="utf-8")
    print(f"Wrote {options.svg}.")


if __name__ == "__main__":
    main()
