"""How a driver tells a person or a script what is going on."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

from fedkeys.broker.protocol.messages import Progress
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.recording.measures import Measure, Snapshot, checked_measures


class Observer:
    """Hears of a run. This base ignores everything."""

    def note(self, text: str) -> None:
        """Hear something worth knowing, or what is being waited for."""

    def warn(self, text: str) -> None:
        """Hear that the run is probably going wrong."""
        self.note(f"Warning: {text}")

    def started(self, config: Config, broker_url: str | None) -> None:
        """Hear all the settings, and where the run can be watched."""

    def measures(self, model: Snapshot) -> dict[str, float | None]:
        """Give measures of the round's new model, for its record."""
        return {}

    def round_closed(self, record: RoundRecord) -> None: ...

    def progress(self, progress: Progress) -> None: ...

    def fleet(self, standings: str, activities: dict[str, int]) -> None:
        """Hear of a fleet's own phones: a `Standing` for each, and how many are doing what."""


@dataclass
class Callbacks(Observer):
    """Passes what it hears on to whichever functions it was given."""

    on_note: Callable[[str], object] | None = None
    on_round: Callable[[RoundRecord], object] | None = None
    on_progress: Callable[[float], object] | None = None
    """Hears what share of the rounds is done."""
    measure: Measure | None = None
    _rounds: int = 1

    def note(self, text: str) -> None:
        if self.on_note:
            self.on_note(text)

    def warn(self, text: str) -> None:
        if self.on_note:
            super().warn(text)
        else:
            warnings.warn(text, stacklevel=2)

    def started(self, config: Config, broker_url: str | None) -> None:
        self._rounds = config.rounds or 1

    def measures(self, model: Snapshot) -> dict[str, float | None]:
        return checked_measures(self.measure(model)) if self.measure else {}

    def round_closed(self, record: RoundRecord) -> None:
        if self.on_round:
            self.on_round(record)
        if self.on_progress:
            self.on_progress(record.round / self._rounds)
