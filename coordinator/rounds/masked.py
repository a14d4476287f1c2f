"""Secure aggregation: rounds whose reports are masked, so that only their sum is known (Bonawitz et al. 2017).

    keys -> shares -> reports -> shares revealed -> the sum, or nothing

Phones download and train during the first two stages, each of which ends when all have answered or its time is up.
That time is short, but grows while answers keep coming, transfers hold them up, or too many are missing to go on.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.masking.encoding import Tallies, Total
from fedkeys.broker.masking.graph import DROPOUT, FEWEST_REPORTS
from fedkeys.broker.masking.masked_sum import Collecting, MaskedSum, RoundDropped
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, Keys, Message, Neighbours, Report, Reveal, Shares, Survivors
from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.bounds import most_chars, most_steps
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.rounds.reports import Reports
from fedkeys.coordinator.rounds.round import Assignment, Round, Stage
from fedkeys.coordinator.rounds.synchronous import SynchronousRounds
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Array, Shapes

T = TypeVar("T")
_LONGEST_STAGE = 60.0
_GONE = (Stage.DROPPED, Stage.REJECTED)
# One phone can raise a masked mean at will, and the usual steps multiply every phone's change.
_MOST_STEPS_BELIEVED = 8.0


class MaskedReports(Reports):
    """Collects one round's keys, shares and masked reports, and unmasks their sum."""

    def __init__(self, shapes: Shapes, invites: Mapping[str, Invite], plan: Plan, now: float) -> None:
        super().__init__(shapes, plan)
        first = next(iter(invites.values()))
        assert first.scale
        promised = {phone: invite.min_cohort for phone, invite in invites.items()}
        self._sum, self._timing = MaskedSum(invites, first.scale, self.length, promised), plan.timing
        self._rng = generator(first.seed, "seating", first.round)
        self._numbers = {phone: invite.assignment for phone, invite in invites.items()}
        self._questions: dict[str, Message] = dict(invites)
        self.stage_ends = self._stage_limit = now
        self._begin_stage(now)
        self.unmasked: Total | None = None
        self._work, self._tallies = first.work, Tallies(0)

    @property
    def chars(self) -> int:
        return min(self._tallies.chars, len(self.phones) * most_chars(self._work))

    @property
    def train_loss(self) -> float | None:
        return min(self._tallies.nats / self._tallies.chars, limits.REPORT_LOSS) if self._tallies.chars else None

    @property
    def accuracy(self) -> float | None:
        return self._tallies.correct / self._tallies.scored if self._tallies.scored else None

    @property
    def mean_steps(self) -> float:
        return min(self._tallies.steps / len(self.phones), most_steps(self._work))

    def steps_by_phone(self, earlier: Mapping[str, float]) -> dict[str, float]:
        """Only the mean is known. A phone is given the lowest that it was part of, which another's lie can't raise."""
        if self._tallies.steps > self.chars:  # a step takes a character at least
            return {}
        return {phone: min(earlier.get(phone, _MOST_STEPS_BELIEVED), self.mean_steps) for phone in self.phones}

    @property
    def closing(self) -> bool:
        return self._sum.stage >= Collecting.REVEALED

    @property
    def done(self) -> bool:
        return self._sum.stage is Collecting.NOTHING

    def postpone(self, now: float) -> None:
        self.stage_ends = max(self.stage_ends, min(now + 2 * self._timing.exchange, self._stage_limit))

    def lacks_too_many(self) -> bool:
        """Tell whether ending the stage now would put the round at risk. Any phone may withhold keys, to stall it."""
        asked, missing = len(self._questions), len(self._sum.waiting_for)
        return asked - missing < FEWEST_REPORTS if self._sum.stage is Collecting.KEYS else missing > DROPOUT * asked

    def left_out(self) -> set[str]:
        """Name the phones that missed a stage, and can't report any more."""
        return set() if self.closing else self._numbers.keys() - self._questions.keys()

    def waits_for(self, phone: str) -> bool:
        return phone in self._sum.waiting_for

    def unanswered(self) -> Iterator[tuple[str, Message]]:
        return ((phone, self._questions[phone]) for phone in sorted(self._sum.waiting_for))

    def hear(self, phone: str, message: Keys | Shares | Reveal, now: float) -> None:
        match message:
            case Keys():
                self._sum.add_keys(phone, message.keys)
            case Shares():
                self._sum.add_shares(phone, message.shares)
            case Reveal():
                self._sum.add_revealed(phone, message.shares)
        if self._timing.real:  # a fleet's phones take turns on one core, and each has many neighbours to deal to
            self.stage_ends = max(self.stage_ends, min(now + self._timing.exchange, self._stage_limit))

    def add(self, phone: str, invite: Invite, report: Report, data: bytes, staleness: int) -> None:
        self._sum.add_report(phone, data)
        self.phones.add(phone)

    def advance(self, now: float, *, round_is_over: bool) -> bool:
        """End the stage if it is over, and tell whether there are new questions to send."""
        stage, waiting = self._sum.stage, self._sum.waiting_for and now < self.stage_ends
        try:
            if stage is Collecting.KEYS and (round_is_over or not waiting):
                self._ask(Neighbours, self._sum.introduce(self._rng))
            elif stage is Collecting.SHARES and (round_is_over or not waiting):
                self._ask(Shares, self._sum.forward())
            elif stage is Collecting.REPORTS and round_is_over:
                self._ask(Survivors, self._sum.close())
                self.phones &= self._sum.survivors
            elif stage is Collecting.REVEALED and (self._sum.can_unmask or not waiting):
                self.unmasked = self._sum.unmask()
                self._tallies = self.unmasked.tallies
            else:
                return False
        except RoundDropped:
            self.phones.clear()
        self._begin_stage(now)
        return True

    def aggregate(self) -> Array | None:
        return self.unmasked.mean() if self.unmasked else None

    def total(self) -> NDArray[np.float64]:
        assert self.unmasked
        return self.unmasked.change

    def _begin_stage(self, now: float) -> None:
        """Keys and shares get a third of the deadline each at most, or one silent phone would leave none to report."""
        timing = self._timing
        longest = _LONGEST_STAGE if self.closing or timing.flexible else min(timing.deadline / 3, _LONGEST_STAGE)
        self.stage_ends = math.inf if self._sum.stage is Collecting.REPORTS else now + min(timing.exchange, longest)
        self._stage_limit = now + longest

    def _ask(self, kind: Callable[[int, T], Message], bodies: dict[str, T]) -> None:
        self._questions = {phone: kind(self._numbers[phone], body) for phone, body in bodies.items()}


class MaskedRounds(SynchronousRounds):
    """Runs rounds with keys and shares before the reports, and the unmasking before the server's step."""

    _fewest_phones = FEWEST_REPORTS

    @property
    def _masks(self) -> MaskedReports:
        """The reports of any round that has invited someone."""
        assert isinstance(self.reports, MaskedReports)
        return self.reports

    def wake_at(self, round: Round) -> float:
        return min(self._masks.stage_ends, round.remind_at if self._masks.closing else super().wake_at(round))

    def accept(self, phone: str, assignment: Assignment, report: Report, data: bytes) -> None:
        """Add a report to the masked sum. The roster counts it only once the sum is known."""
        self._masks.add(phone, assignment.invite, report, data, staleness=0)
        self.settle(phone, Stage.ACCEPTED)

    def transfer_moved(self, round: Round, phone: str, now: float) -> None:
        super().transfer_moved(round, phone, now)
        if self._plan.timing.real and round.assignments and self._masks.waits_for(phone):
            self._masks.postpone(now)

    def postpone(self, round: Round, now: float) -> None:
        super().postpone(round, now)
        if round.assignments:
            self._masks.postpone(now)

    def holds_outcome(self, assignment: Assignment) -> bool:
        """Hold back the outcome of a phone whose shares are needed, since hearing it makes it forget them."""
        return assignment.stage is Stage.ACCEPTED or (assignment.stage is Stage.LATE and self._masks.closing)

    def hear(self, phone: str, message: Keys | Shares | Reveal, now: float) -> bool:
        assignment = self.round.assignments.get(phone) if self.round else None
        if assignment is None or assignment.invite.assignment != message.assignment:
            return False
        self._masks.hear(phone, message, now)
        return True

    def advance(self, now: float) -> None:
        round = self.round
        if round and round.assignments and self._plan.timing.real and now >= self._masks.stage_ends:
            self._wait_if_short(round, now)
        while round and round.assignments and self._masks.advance(now, round_is_over=round.is_over(now)):
            for phone in sorted(round.assignments if self._masks.closing else self._masks.left_out()):
                self._give_up_on(round, phone)
            round.reminders, round.remind_at = 0, now + self._plan.timing.retry
            self._ask(round)
        super().advance(now)

    def largest_report(self) -> int:
        return 4 * self.reports.length

    def _invite(self, round: Round, candidates: list[Candidate], now: float) -> dict[str, Invite]:
        if invites := super()._invite(round, candidates, now):
            self.reports = MaskedReports(self.reports.shapes, invites, self._plan, now)
        return invites

    def _wait_if_short(self, round: Round, now: float) -> None:
        """Give a stage more time if the round needs phones that are still there, and may only be busy."""
        there = (round.assignments[phone].stage not in _GONE for phone, _ in self._masks.unanswered())
        if self._masks.lacks_too_many() and any(there):
            self._masks.postpone(now)

    def _remind(self, round: Round, now: float) -> None:
        super()._remind(round, now)
        self._ask(round)

    def _ask(self, round: Round) -> None:
        for phone, question in self._masks.unanswered():
            if round.assignments[phone].stage not in (*_GONE, Stage.UPLOADING):
                self._outbox.send(phone, question)

    def _can_close(self, round: Round, now: float) -> bool:
        return not round.assignments or self._masks.done

    def _fit_next_round(self) -> None:
        assert self._masks.unmasked
        self._state.peak = self._masks.unmasked.peak

    def _settle_remaining(self, round: Round, now: float) -> None:
        state = self._state
        state.chars_received += self.reports.chars
        for phone, assignment in round.assignments.items():
            if not self.holds_outcome(assignment):
                continue
            if phone in self.reports.phones:
                state.roster.count_report(phone, assignment.invite)
            elif assignment.stage is Stage.ACCEPTED:
                round.move(phone, Stage.REJECTED, Refusal.ROUND_DROPPED)
                state.roster.update(phone, standing=Standing.LATE)
                self._outbox.count(Refusal.ROUND_DROPPED)
            self._outbox.send(phone, assignment.outcome)
