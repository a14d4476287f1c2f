"""What became of each invitation, as `assignments.csv` tells it. Nothing in a round depends on it."""

import msgspec

COHORT_FULL = "the cohort was full"
MISSED_DEADLINE = "missed the deadline"
MISSED_KEYS = "missed the exchange of keys"
RUN_ENDED = "the run ended"
WENT_OFFLINE = "went offline"


class History(msgspec.Struct, gc=False):
    """One invitation's times, by the coordinator's clock, and its traffic. None is for what isn't known."""

    invited_at: float | None = None
    had_model_at: float | None = None
    """No message tells this, so only a simulation knows it."""
    reported_at: float | None = None
    """When the phone announced its report. The upload follows."""
    ended_at: float | None = None
    bytes_down: int = 0
    bytes_up: int = 0
    steps: int | None = None
    update_norm: float | None = None
    reason: str = ""
    """Why its report wasn't used."""
