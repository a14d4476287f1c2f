"""A round's life: it opens, goes on while phones work, and closes by handing the reports' total to its task.

`masked.py` and `buffered.py` each change a few of these steps.
"""

import math

from msgspec.structs import replace

from fedkeys.aggregators.interface import Terms, Upload
from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, Keys, Report, Reveal, Shares
from fedkeys.broker.protocol.progress import RoundRecord, Standing
from fedkeys.broker.protocol.transfers import encoded_size
from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.outbox import ClosedRound, Outbox
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.round import Assignment, InFlight, Round, Stage
from fedkeys.coordinator.rounds.groups import Groups
from fedkeys.coordinator.rounds.invitations import invite, select
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.uploads import Uploads
from fedkeys.models.weights import size_of

_EMPTY_PAUSE = 10.0
_MOST_DOUBLINGS = 2
_STANDINGS = {
    Stage.ACCEPTED: Standing.REPORTED,
    Stage.REJECTED: Standing.DROPPED,
    Stage.DROPPED: Standing.DROPPED,
    Stage.LATE: Standing.LATE,
}


class SynchronousRounds:
    """Runs one round after another. No work outlives its round."""

    fewest_phones = 1

    def __init__(self, plan: Plan, state: CoordinatorState, outbox: Outbox) -> None:
        self._plan, self._state, self._outbox = plan, state, outbox
        self.round: Round | None = None
        self._groups = Groups()
        self.offer = plan.task.offer(state.weights, state.rounds, state.broadcast)
        plan.aggregator.start(state)

    def wake_at(self, round: Round) -> float:
        return min(round.remind_at, round.deadline, round.broadcast_at, round.uploads.wake_at)

    def open(self, now: float) -> None:
        """Open a round, or go on to its next group, and invite phones if enough are there."""
        plan, state, groups, fewest = self._plan, self._state, self._groups, self.fewest_phones
        in_flight, state.opens_at, state.in_flight = state.in_flight, None, None
        busy = in_flight.assignments if in_flight else {}
        there = self._willing(state.roster.candidates(busy))
        if not groups.ended:
            if len(there) + len(busy) < fewest:
                return
            self.terms, self._reports = plan.aggregator.open(plan.task.terms(state)), dict[str, Report]()
        # Limits on taking part count in rounds, so where they leave too few phones, an empty round must pass.
        admitted = (each for each in there if plan.aggregator.admits(each.phone, state.rounds + 1))
        allowed = self._willing([each for each in admitted if each.phone not in groups.done])
        lacking = min(self._lacking(), plan.cohort.at_once(state.roster.size))
        wanted = min(max(lacking, fewest), len(allowed) + len(busy)) if lacking > 0 else 0
        in_flight = in_flight or InFlight(Uploads.of(self.largest_report(self.terms), plan.timing.upload_patience))
        self.round = round = Round(in_flight, wanted, now, plan.timing.deadline)
        if wanted >= fewest:
            self._invite(round, allowed, now)
        round.wanted = len(round.assignments) if plan.wait_for_all else wanted
        round.remind_at = now + plan.timing.retry

    def advance(self, now: float) -> None:
        """Close the open round if it is over, or else send whatever is due."""
        if not (round := self.round):
            return
        if not self._can_close(round, now):
            self._continue(round, now)
        elif self._plan.cohort.group and self._groups.go_on_after(round):
            self._end_group(round, now)
        else:
            self._close(round, now)

    def transfer_moved(self, round: Round, phone: str, now: float) -> None:
        """Note that a phone's download or upload is going on, which puts a flexible deadline off."""
        timing = self._plan.timing
        if assignment := round.unsettled(phone):
            round.deadline = timing.extended(round.deadline, round.opened, now)
            assignment.expires = timing.extended(assignment.expires, assignment.began, now)

    def postpone(self, round: Round, now: float) -> None:
        """Note that the coordinator's link is congested: an answer that seems lost may only be queued."""
        timing = self._plan.timing
        round.congested, round.remind_at = True, max(round.remind_at, now + timing.retry)
        round.deadline = timing.extended(round.deadline, round.opened, now)
        for assignment in round.assignments.values():
            assignment.expires = timing.extended(assignment.expires, assignment.began, now)
        round.uploads.postpone(now)

    def accept(self, phone: str, assignment: Assignment, report: Report, data: bytes) -> None:
        staleness = self._state.rounds - report.base
        opened = self._plan.aggregator.add(Upload(phone, assignment.invite, report, data, staleness))
        assignment.history.steps, assignment.history.update_norm = report.steps, opened.norm if opened else None
        self._reports[phone] = report
        self._state.roster.count_report(phone, assignment.invite, report)
        self.settle(phone, Stage.ACCEPTED)

    def settle(self, phone: str, stage: Stage, refusal: Refusal | None = None) -> None:
        if self.round and (assignment := self.round.unsettled(phone)):
            self.round.move(phone, stage, refusal)
            self._state.roster.update(phone, standing=_STANDINGS[stage])
            if stage is not Stage.DROPPED and not self.holds_outcome(assignment):
                self._outbox.send(phone, assignment.outcome)

    def holds_outcome(self, assignment: Assignment) -> bool:
        """Tell whether a settled phone hears nothing until the round closes."""
        return False

    def hear(self, phone: str, message: Keys | Shares | Reveal, now: float) -> bool:
        """Take a message about masks, and tell whether the open round has a use for it."""
        return False

    def largest_report(self, terms: Terms) -> int:
        return encoded_size(terms.length, terms.encoding) + 4 * size_of(terms.extras)

    def _willing(self, candidates: list[Candidate]) -> list[Candidate]:
        """Leave out the phones that insist on masks."""
        return self._state.roster.willing(candidates, masked_cohort=0)

    def _invite(self, round: Round, candidates: list[Candidate], now: float) -> None:
        plan, state = self._plan, self._state
        count = min(plan.cohort.invitations(round.wanted) - round.at_work, len(candidates))
        chosen = select(state, plan, round, candidates, count, self.fewest_phones) if count > 0 else []
        invites = invite(state, plan, self.terms, self.offer.ref, chosen)
        for phone, invitation in self._seated(invites, now).items():
            round.add(phone, Assignment(invitation, self.offer.data, now + plan.timing.deadline, began=now))
            self._outbox.send(phone, invitation)

    def _seated(self, invites: dict[str, Invite], now: float) -> dict[str, Invite]:
        """Add to the invitations whatever depends on who else is invited."""
        return invites

    def _continue(self, round: Round, now: float) -> None:
        everyone_ready = round.broadcast_at < math.inf and not round.stages[Stage.INVITED]
        if everyone_ready or now >= round.broadcast_at:
            self._broadcast(round)
        self._invite_replacements(round, now)
        if now >= round.remind_at:
            self._remind(round, now)
        for phone, grant in round.uploads.grant(now).items():
            self._outbox.send(phone, grant)

    def _broadcast(self, round: Round) -> None:
        round.broadcast, round.broadcast_at = True, math.inf
        working = (each for each in round.assignments.values() if each.stage is Stage.WORKING)
        listeners = [each for each in working if each.invite.model == self.offer.ref]
        chunks = self.offer.chunks()
        self._outbox.broadcast(chunks, len(listeners))
        for each in listeners:
            each.history.bytes_down += sum(len(chunk.data) for chunk in chunks)

    def _invite_replacements(self, round: Round, now: float) -> None:
        """Invite phones to replace those that have finished. Synchronous rounds invite none."""

    def _remind(self, round: Round, now: float) -> None:
        round.reminders += 1
        round.remind_at = now + self._plan.timing.retry * 2 ** min(round.reminders, _MOST_DOUBLINGS)
        for phone, assignment in round.assignments.items():
            if now >= round.check_ins_due and self._state.roster.members[phone].connection is None:
                self.settle(phone, Stage.DROPPED, Refusal.LATE)
            elif assignment.stage is Stage.INVITED:
                seconds = min(max(assignment.expires - now, 0), 1e12)
                self._outbox.send(phone, replace(assignment.invite, seconds_left=seconds))

    def _can_close(self, round: Round, now: float) -> bool:
        return round.is_over(now)

    def _lacking(self) -> int:
        return self._plan.cohort.wanted(self._state.roster.size) - self._groups.reports

    def _end_group(self, round: Round, now: float) -> None:
        """Keep a group's reports in the aggregator. The round closes once nobody is left to invite."""
        self._settle_remaining(round, now)
        self._groups.add(round)
        self._state.outcomes |= {name: each.outcome for name, each in round.assignments.items()}
        self.round, self._state.opens_at = None, now + (self._plan.timing.pause if self._lacking() > 0 else 0)

    def _close(self, round: Round, now: float) -> None:
        plan, state = self._plan, self._state
        figures = self._figures()
        if total := plan.aggregator.close(state.rounds + 1):
            fleet = plan.cohort.fleet or state.roster.size - state.roster.unable
            plan.task.apply(state, total, None if total.noise else figures, fleet)
            if total.weight and figures.steps and not total.noise:
                plan.trust.note_steps(state, figures)
        self._settle_remaining(round, now)
        self._groups.empty_into(round)
        for phone in state.outcomes.keys() - round.assignments.keys():
            state.roster.update(phone, standing=Standing.IDLE)
        state.rounds += 1
        state.chars_trained += figures.chars
        self._outbox.announce(self._closed(round, figures))
        # Rounds that can invite nobody mustn't use the run up before other phones have come.
        pause = plan.timing.pause if round.assignments else max(plan.timing.pause, _EMPTY_PAUSE)
        state.refusals, state.opens_at = {}, now + pause
        state.outcomes = {name: each.outcome for name, each in round.settled().items()}
        self.round, self.offer = None, plan.task.offer(state.weights, state.rounds, state.broadcast)

    def _figures(self) -> Figures:
        return Figures.of(self._reports, self._plan.trust.believed)

    def _closed(self, round: Round, figures: Figures) -> ClosedRound:
        state, roster = self._state, self._state.roster
        record = RoundRecord(
            round=state.rounds,
            wanted=round.wanted,
            invited=len(round.assignments) - round.at_work,
            reported=round.stages[Stage.ACCEPTED],
            dropped=round.stages[Stage.DROPPED],
            late=round.stages[Stage.LATE],
            rejected=round.stages[Stage.REJECTED],
            online=roster.online,
            refusals=state.refusals,
            train_loss=figures.train_loss,
            cohort_accuracy=figures.accuracy,
            bytes_up=state.bytes_up,
            bytes_down=state.bytes_down,
            chars_trained=state.chars_trained,
            chars_computed=state.chars_received,
            fleet=roster.letters(),
        )
        return ClosedRound(record, round.now, round.settled())

    def _settle_remaining(self, round: Round, now: float) -> None:
        """Deal with the phones that still await their outcome."""
        for phone in round.assignments:
            self._give_up_on(round, phone)

    def _give_up_on(self, round: Round, phone: str) -> None:
        if assignment := round.unsettled(phone):
            self._state.roster.update(phone, silent=assignment.stage is Stage.INVITED)
            self.settle(phone, Stage.LATE, Refusal.LATE)
