"""Rounds whose reports are masked, which takes an exchange of keys and shares.

    keys -> shares -> reports -> shares revealed -> the sum, or nothing

Phones download and train during the first two stages, each of which ends when all have answered or its time is up.
That time is short, but grows while answers keep coming, transfers hold them up, or too many are missing to go on.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

from fedkeys.aggregators.interface import Terms, Upload
from fedkeys.aggregators.masked import Masked
from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.masking.graph import DROPOUT, FEWEST_REPORTS
from fedkeys.broker.masking.masked_sum import Collecting, RoundDropped
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, Keys, Message, Neighbours, Report, Reveal, Shares, Survivors
from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.outbox import Outbox
from fedkeys.coordinator.plan import Plan, Timing
from fedkeys.coordinator.round import Assignment, Round, Stage
from fedkeys.coordinator.rounds.synchronous import SynchronousRounds
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.seeds import generator
from fedkeys.models.weights import size_of

T = TypeVar("T")
_LONGEST_STAGE = 60.0
_GONE = (Stage.DROPPED, Stage.REJECTED)


class Exchange:
    """Asks one round's phones for their keys, their shares and the shares that unmask, and times each stage."""

    def __init__(self, masks: Masked, invites: Mapping[str, Invite], timing: Timing, now: float) -> None:
        self._masks, self._sum, self._timing = masks, masks.sum, timing
        first = next(iter(invites.values()))
        self._rng = generator(first.seed, "seating", first.round)
        self._numbers = {phone: invite.assignment for phone, invite in invites.items()}
        self._questions: dict[str, Message] = dict(invites)
        self.stage_ends = self._stage_limit = now
        self._begin_stage(now)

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
        if self._timing.lossy:  # a fleet's phones take turns on one core, and each has many neighbours to deal to
            self.stage_ends = max(self.stage_ends, min(now + self._timing.exchange, self._stage_limit))

    def advance(self, now: float, *, round_is_over: bool) -> bool:
        """End the stage if it is over, and tell whether there are new questions to send."""
        stage, waiting = self._sum.stage, self._sum.waiting_for and now < self.stage_ends
        with suppress(RoundDropped):  # its sum then stays unknown
            if stage is Collecting.KEYS and (round_is_over or not waiting):
                self._ask(Neighbours, self._sum.introduce(self._rng))
            elif stage is Collecting.SHARES and (round_is_over or not waiting):
                self._ask(Shares, self._sum.forward())
            elif stage is Collecting.REPORTS and round_is_over:
                self._ask(Survivors, self._sum.close())
            elif stage is Collecting.REVEALED and (self._sum.can_unmask or not waiting):
                self._masks.unmask()
            else:
                return False
        self._begin_stage(now)
        return True

    def _begin_stage(self, now: float) -> None:
        """Keys and shares get a third of the deadline each at most, or one silent phone would leave none to report."""
        timing = self._timing
        longest = _LONGEST_STAGE if self.closing or timing.flexible else min(timing.deadline / 3, _LONGEST_STAGE)
        self.stage_ends = math.inf if self._sum.stage is Collecting.REPORTS else now + min(timing.exchange, longest)
        self._stage_limit = now + longest

    def _ask(self, kind: Callable[[int, T], Message], bodies: dict[str, T]) -> None:
        self._questions = {phone: kind(self._numbers[phone], body) for phone, body in bodies.items()}


class MaskedRounds(SynchronousRounds):
    """Runs rounds with keys and shares before the reports, and the unmasking before the round closes."""

    fewest_phones = FEWEST_REPORTS
    _exchange: Exchange
    """That of the last round that invited anyone."""

    def __init__(self, plan: Plan, state: CoordinatorState, outbox: Outbox, masks: Masked) -> None:
        super().__init__(plan, state, outbox)
        self._masks = masks

    def wake_at(self, round: Round) -> float:
        return min(self._exchange.stage_ends, round.remind_at if self._exchange.closing else super().wake_at(round))

    def accept(self, phone: str, assignment: Assignment, report: Report, data: bytes) -> None:
        """Add a report to the masked sum. The roster counts it only once the sum is known."""
        self._plan.aggregator.add(Upload(phone, assignment.invite, report, data))
        self.settle(phone, Stage.ACCEPTED)

    def transfer_moved(self, round: Round, phone: str, now: float) -> None:
        super().transfer_moved(round, phone, now)
        if self._plan.timing.lossy and round.assignments and self._exchange.waits_for(phone):
            self._exchange.postpone(now)

    def postpone(self, round: Round, now: float) -> None:
        super().postpone(round, now)
        if round.assignments:
            self._exchange.postpone(now)

    def holds_outcome(self, assignment: Assignment) -> bool:
        """Hold back the outcome of a phone whose shares are needed, since hearing it makes it forget them."""
        return assignment.stage is Stage.ACCEPTED or (assignment.stage is Stage.LATE and self._exchange.closing)

    def hear(self, phone: str, message: Keys | Shares | Reveal, now: float) -> bool:
        assignment = self.round.assignments.get(phone) if self.round else None
        if assignment is None or assignment.invite.assignment != message.assignment:
            return False
        self._exchange.hear(phone, message, now)
        return True

    def advance(self, now: float) -> None:
        round = self.round
        if round and round.assignments and self._plan.timing.lossy and now >= self._exchange.stage_ends:
            self._wait_if_short(round, now)
        while round and round.assignments and self._exchange.advance(now, round_is_over=round.is_over(now)):
            for phone in sorted(round.assignments if self._exchange.closing else self._exchange.left_out()):
                self._give_up_on(round, phone)
            round.reminders, round.remind_at = 0, now + self._plan.timing.retry
            self._ask(round)
        super().advance(now)

    def largest_report(self, terms: Terms) -> int:
        return 4 * (terms.length + size_of(terms.extras))

    def _willing(self, candidates: list[Candidate]) -> list[Candidate]:
        roster = self._state.roster
        return roster.willing(candidates, max(self._plan.cohort.at_once(roster.size), FEWEST_REPORTS))

    def _seated(self, invites: dict[str, Invite], now: float) -> dict[str, Invite]:
        if invites:
            invites = self._masks.seat(invites)
            self._exchange = Exchange(self._masks, invites, self._plan.timing, now)
        return invites

    def _wait_if_short(self, round: Round, now: float) -> None:
        """Give a stage more time if the round needs phones that are still there, and may only be busy."""
        there = (round.assignments[phone].stage not in _GONE for phone, _ in self._exchange.unanswered())
        if self._exchange.lacks_too_many() and any(there):
            self._exchange.postpone(now)

    def _remind(self, round: Round, now: float) -> None:
        super()._remind(round, now)
        self._ask(round)

    def _ask(self, round: Round) -> None:
        for phone, question in self._exchange.unanswered():
            if round.assignments[phone].stage not in (*_GONE, Stage.UPLOADING):
                self._outbox.send(phone, question)

    def _can_close(self, round: Round, now: float) -> bool:
        return not round.assignments or self._exchange.done

    def _figures(self) -> Figures:
        return Figures.of_masked(self._masks.tallies, self._masks.phones, self.terms.work)

    def _settle_remaining(self, round: Round, now: float) -> None:
        state = self._state
        state.chars_received += self._figures().chars
        for phone, assignment in round.assignments.items():
            if not self.holds_outcome(assignment):
                continue
            if phone in self._masks.phones:
                state.roster.count_report(phone, assignment.invite)
            elif assignment.stage is Stage.ACCEPTED:
                round.move(phone, Stage.REJECTED, Refusal.ROUND_DROPPED)
                state.roster.update(phone, standing=Standing.LATE)
                self._outbox.count(Refusal.ROUND_DROPPED)
            self._outbox.send(phone, assignment.outcome)
