"""One open round: who was invited, and what became of each."""

import math
from collections import Counter
from enum import StrEnum

import msgspec

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, Outcome
from fedkeys.coordinator.uploads import Uploads

# Why a report wasn't used, as `assignments.csv` tells it.
COHORT_FULL = "the cohort was full"
MISSED_DEADLINE = "missed the deadline"
MISSED_KEYS = "missed the exchange of keys"
RUN_ENDED = "the run ended"
WENT_OFFLINE = "went offline"


class Stage(StrEnum):
    INVITED = "invited"
    WORKING = "working"
    UPLOADING = "uploading"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    DROPPED = "dropped"
    LATE = "late"


UNSETTLED = (Stage.INVITED, Stage.WORKING, Stage.UPLOADING)
_FAILED = {Stage.REJECTED, Stage.DROPPED, Stage.LATE}
# The legal transitions. A stage that isn't listed is final.
TRANSITIONS = {
    Stage.INVITED: {Stage.WORKING, Stage.UPLOADING, *_FAILED},  # a phone may have the model without a fetch
    Stage.WORKING: {Stage.UPLOADING, *_FAILED},
    Stage.UPLOADING: {Stage.ACCEPTED, *_FAILED},
    Stage.ACCEPTED: {Stage.REJECTED},  # the masked sum that held its report couldn't be unmasked
}


class History(msgspec.Struct, gc=False):
    """One invitation's times by the coordinator's clock, and its traffic, where known. No round depends on it."""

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


class Assignment(msgspec.Struct):
    invite: Invite
    model_data: bytes
    """Kept because, in buffered rounds, the model may move on before the phone has fetched it."""
    expires: float
    stage: Stage = Stage.INVITED
    refusal: Refusal | None = None
    history: History = msgspec.field(default_factory=History)
    began: float = 0.0
    detail: str = ""

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.invite.assignment, self.refusal, self.detail)


class InFlight(msgspec.Struct):
    """The work that one buffered round hands to the next."""

    uploads: Uploads
    assignments: dict[str, Assignment] = {}


class Round:
    """Tracks the stage of each invited phone."""

    def __init__(self, in_flight: InFlight, wanted: int, now: float, deadline: float) -> None:
        self.assignments, self.uploads, self.wanted = in_flight.assignments, in_flight.uploads, wanted
        self.opened, self.deadline = now, now + deadline
        self.now = now
        """The time of the message or the tick that is being dealt with."""
        self.stages = Counter(assignment.stage for assignment in self.assignments.values())
        self.broadcast = False
        self.broadcast_at = self.remind_at = self.check_ins_due = math.inf
        self.reminders = 0
        self.congested = False

    @property
    def at_work(self) -> int:
        return sum(self.stages[stage] for stage in UNSETTLED)

    @property
    def needs_more_time(self) -> bool:
        """Whether the phones still at work would fill the cohort, or give it its only reports."""
        accepted = self.stages[Stage.ACCEPTED]
        working = self.at_work - (0 if self.congested else self.stages[Stage.INVITED])
        return working > 0 and (not accepted or accepted < self.wanted <= accepted + working)

    def is_over(self, now: float) -> bool:
        """Tell whether the cohort is full, nobody is left to wait for, or the deadline has come."""
        return self.stages[Stage.ACCEPTED] >= self.wanted or not self.at_work or now >= self.deadline

    def unsettled(self, phone: str, number: int | None = None) -> Assignment | None:
        assignment = self.assignments.get(phone)
        if assignment and assignment.stage in UNSETTLED and number in (None, assignment.invite.assignment):
            return assignment
        return None

    def add(self, phone: str, assignment: Assignment) -> None:
        self.assignments[phone] = assignment
        self.stages[assignment.stage] += 1
        assignment.history.invited_at = self.now

    def move(self, phone: str, stage: Stage, refusal: Refusal | None = None) -> None:
        """Move a phone's assignment to another stage, if `TRANSITIONS` allows it."""
        assignment = self.assignments[phone]
        if stage not in TRANSITIONS.get(assignment.stage, ()):
            raise AssertionError(f"{phone} can't go from {assignment.stage} to {stage}")
        self.stages[assignment.stage] -= 1
        self.stages[stage] += 1
        assignment.stage, assignment.refusal = stage, refusal
        if stage is Stage.UPLOADING:
            assignment.history.reported_at = self.now
        if stage not in UNSETTLED:
            self.uploads.forget(phone)
            assignment.history.ended_at, assignment.history.reason = self.now, self._reason(assignment)

    def _reason(self, assignment: Assignment) -> str:
        """Say why the report of an assignment that has just ended isn't used."""
        if assignment.stage is Stage.DROPPED:
            return WENT_OFFLINE
        if assignment.stage is not Stage.LATE:
            return (assignment.refusal or "").replace("_", " ")
        if self.now >= assignment.expires:
            return MISSED_DEADLINE
        if self.stages[Stage.ACCEPTED] >= self.wanted:
            return COHORT_FULL
        return MISSED_KEYS if assignment.invite.scale else RUN_ENDED

    def settled(self) -> dict[str, Assignment]:
        return {name: each for name, each in self.assignments.items() if each.stage not in UNSETTLED}

    def unfinished(self) -> InFlight:
        at_work = {name: each for name, each in self.assignments.items() if each.stage in UNSETTLED}
        return InFlight(self.uploads, at_work)
