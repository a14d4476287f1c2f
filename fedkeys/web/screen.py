"""The live view of `fedkeys serve`: the usual one, with the link, its QR code and the visitors."""

import io

import segno
from msgspec.structs import replace
from rich.console import Group
from rich.table import Table
from rich.text import Text

from fedkeys.broker.protocol.messages import Progress
from fedkeys.broker.protocol.progress import Standing
from fedkeys.config import Config
from fedkeys.view.dashboard import CELLS, dashboard
from fedkeys.view.screen import Screen

ENDLESS = 1_000_000
_WARNING = (
    "A phone will warn that the connection isn't private, because this machine made its own certificate, and no "
    "authority vouches for it. Choose Advanced or Show Details, and go on."
)


class ServeScreen(Screen):
    def __init__(self, *, self_signed: bool) -> None:
        super().__init__()
        self._self_signed, self._link, self._qr_code = self_signed, "", ""
        self._visitors: dict[str, Standing] = {}

    def started(self, config: Config, broker_url: str | None) -> None:
        """The settings are serve's own, and would push the link off a small screen."""

    def note(self, text: str) -> None:
        if not text.startswith(("Connected to", "Waiting for phones")):  # it starts the broker and the fleet itself
            super().note(text)

    def invite(self, link: str) -> None:
        self._link = link
        self.say(f"Open {link}")
        if not link.startswith("https:"):
            self.say("Only this machine can. For phones, add --lan. Ctrl-C stops the run.")
            return
        drawn = io.StringIO()
        segno.make(link, micro=False).terminal(drawn, border=2, compact=True)
        self._qr_code = drawn.getvalue().rstrip("\n")
        for line in [*([] if self._live else self._qr_code.splitlines()), *[_WARNING] * self._self_signed]:
            self.say(line)

    def visitors(self, standings: dict[str, Standing]) -> None:
        for name in () if self._live else sorted(standings.keys() ^ self._visitors.keys()):
            self.say(f"{name} has {'come' if name in standings else 'left'}.")
        self._visitors = standings

    def progress(self, progress: Progress) -> None:
        self._completions = progress.completions
        if not (self._live and self._link):
            return
        if progress.rounds == ENDLESS:
            progress = replace(progress, rounds=0, seconds_left=None)
        marks = (
            Text(f"{CELLS[each][0]}\u00a0{name.partition('-')[2]}", CELLS[each][1])
            for name, each in self._visitors.items()
        )
        heading = [
            Text.assemble("Open ", (self._link, "bold")),
            Text("  ").join([Text(f"{len(self._visitors)} visitors"), *marks]),
        ]
        if self._self_signed:
            heading.insert(1, Text(_WARNING, "dim"))
        width, height = self._console.size
        height -= sum(len(line.wrap(self._console, width)) for line in heading)
        beside = Table.grid(padding=(0, 1))
        if self._qr_code:  # its light modules are drawn, so it needs these colours in any terminal
            width -= self._qr_code.index("\n") + 1
            beside.add_column(no_wrap=True)
        beside.add_column(width=width)
        code = [Text(self._qr_code, "bright_white on black")] if self._qr_code else []
        beside.add_row(*code, dashboard(progress, width, height))
        self._draw(Group(*heading, beside))
