"""All that a coordinator carries from one round to the next, and so all that its checkpoint holds."""

import msgspec

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Outcome
from fedkeys.coordinator.algorithm.bounds import Bounds
from fedkeys.coordinator.privacy.accounting import Guarantee
from fedkeys.coordinator.privacy.participation import Participation
from fedkeys.coordinator.roster import Roster
from fedkeys.coordinator.rounds.round import InFlight
from fedkeys.models.weights import Weights


class CoordinatorState(msgspec.Struct, kw_only=True):
    instance: str
    epoch: int = 1
    weights: Weights
    memory: Weights = {}
    """The server step's."""
    average: Weights | None = None
    """Of the recent `weights`, where the algorithm keeps one."""
    steps: int = 0
    """The server's: rounds that moved the model."""
    usual_steps: float = 1.0
    """Local steps in the last round's mean report."""
    in_flight: InFlight | None = None
    rounds: int = 0
    """Closed so far, empty ones included."""
    assignments: int = 0
    """The number of the last one given out."""
    roster: Roster = msgspec.field(default_factory=Roster)
    bounds: Bounds | None = None
    peak: float | None = None
    """The size of the largest entries in the last masked round, which sets the next one's scale."""
    guarantee: Guarantee | None = None
    participation: Participation | None = None
    opens_at: float | None = None
    outcomes: dict[str, Outcome] = {}
    """The last round's, for phones that missed theirs."""
    refusals: dict[Refusal, int] = {}
    """Since the last round closed."""
    bytes_up: int = 0
    bytes_down: int = 0
    chars_trained: int = 0
    chars_received: int = 0
    """In every report that was announced, used or not."""

    @property
    def model(self) -> Weights:
        """What is scored and typed on. Phones train on `weights`."""
        return self.average or self.weights
