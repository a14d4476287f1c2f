"""How a driver tells a person what is going on. This base ignores everything."""

from fedkeys.broker.protocol.messages import Progress
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config import Config
from fedkeys.models.scores import Score


class Observer:
    def note(self, text: str) -> None:
        """Hear something worth knowing, or what is being waited for."""

    def started(self, config: Config, broker_url: str | None) -> None:
        """Hear all the settings, and where the run can be watched."""

    def round_closed(self, record: RoundRecord) -> None: ...

    def scored(self, round: int, scores: list[Score]) -> None:
        """Hear how the round's model scored on each text of the fleet, in the phones' order."""

    def progress(self, progress: Progress) -> None: ...

    def fleet(self, standings: str, activities: dict[str, int]) -> None:
        """Hear of a fleet's own phones: a `Standing` for each, and how many are doing what."""
