"""The live view."""

from msgspec.structs import replace
from rich.console import Console
from support.processes import TINY

from fedkeys import Config
from fedkeys.broker.protocol.progress import OpenRound
from fedkeys.config.parts import Parts
from fedkeys.recording.observer import Observer
from fedkeys.setup.tasks import run_to_end
from fedkeys.simulation.run import run_federation
from fedkeys.view.dashboard import dashboard


class Last(Observer):
    def progress(self, progress):
        self.seen = progress


def test_the_header_numbers_the_round_whose_reports_stand_below_it():
    run_to_end(run_federation(Config(**TINY, rounds=3, broker="memory"), last := Last(), Parts()))
    being_scored = replace(last.seen, recent=[replace(last.seen.recent[1], reported=7)])
    at_work = replace(last.seen, open_round=OpenRound(10, 13, 5, 1.0, None), rounds=4)
    for progress, header, reports in [(being_scored, "round 2 of", " 7/10"), (at_work, "round 4 of", " 5/10")]:
        console = Console(width=80)
        with console.capture() as screen:
            console.print(dashboard(progress, 80, 24))
        first, second, *_ = screen.get().splitlines()
        assert header in first
        assert reports in second
