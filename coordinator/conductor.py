"""A round's life: it opens, is tended while phones work, and closes with the server's step."""

import math
from itertools import islice

from msgspec.structs import replace

from fedkeys.broker.chunks import cut
from fedkeys.broker.errors import Refusal
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.messages import Invite, Report
from fedkeys.broker.progress import PHONES_RECORDED, RoundRecord, Standing
from fedkeys.coordinator.bounds import Bounds
from fedkeys.coordinator.global_model import Offer, take_step
from fedkeys.coordinator.harvest import Harvest
from fedkeys.coordinator.invitations import invite
from fedkeys.coordinator.masked_harvest import MaskedHarvest
from fedkeys.coordinator.outbox import Outbox
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.privacy.noise import PrivateAverage
from fedkeys.coordinator.round import UNSETTLED, Assignment, InFlight, Round, Stage
from fedkeys.coordinator.selection import Candidate
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.uploads import Uploads
from fedkeys.models.weights import shapes_of, size_of

_EMPTY_PAUSE = 10.0
_STANDINGS = {
    Stage.ACCEPTED: Standing.REPORTED,
    Stage.REJECTED: Standing.DROPPED,
    Stage.DROPPED: Standing.DROPPED,
    Stage.LATE: Standing.LATE,
}


class Conductor:
    def __init__(self, plan: Plan, state: CoordinatorState, outbox: Outbox, private: PrivateAverage | None) -> None:
        self._plan, self._state, self._outbox, self._private = plan, state, outbox, private
        self.offer = Offer.of(state.weights, state.rounds, plan.encoding)
        self.round: Round | None = None
        self.harvest = Harvest(size_of(shapes_of(state.weights)), plan.algorithm.weighting)

    @property
    def masks(self) -> MaskedHarvest | None:
        return self.harvest if isinstance(self.harvest, MaskedHarvest) else None

    def wake_at(self, round: Round) -> float:
        stage_ends = self.masks.stage_ends if self.masks else math.inf
        if self.masks and self.masks.closing:
            return min(stage_ends, round.remind_at)
        return min(stage_ends, round.remind_at, round.deadline, round.broadcast_at, round.uploads.wake_at)

    def open(self, now: float) -> None:
        plan, state = self._plan, self._state
        in_flight, state.opens_at, state.in_flight = state.in_flight, None, None
        busy, fewest = in_flight.assignments if in_flight else {}, FEWEST_REPORTS if plan.secure else 1
        there = [candidate for candidate in state.roster.candidates() if candidate.name not in busy]
        if len(there) + len(busy) < fewest:
            return
        # Limits on taking part count in rounds, so where they leave too few phones, an empty round must pass.
        allowed = [each for each in there if not self._private or self._private.may_invite(each.name, state.rounds + 1)]
        wanted = min(max(plan.wanted(len(state.roster.members)), fewest), len(allowed) + len(busy))
        in_flight = in_flight or InFlight(Uploads.of(self._largest_report(), plan.timing.upload_patience))
        self.round = round = Round(in_flight, wanted, now, plan.timing.deadline)
        invites = self._invite(round, allowed, now) if wanted >= fewest else {}
        round.wanted = len(round.assignments) if plan.wait_for_all else wanted
        round.remind_at = now + plan.timing.retry
        if plan.secure and invites:
            self.harvest = MaskedHarvest(self.harvest.length, invites, plan.timing.exchange, now)

    def advance(self, now: float) -> None:
        if (round := self.round) is None:
            return
        if masks := self.masks:
            self._advance_masks(round, masks, now)
        if masks.done if masks else round.is_over(now):
            self._close(round, now)
        else:
            self._tend(round, now)

    def accept(self, phone: str, assignment: Assignment, report: Report, data: bytes) -> None:
        self.harvest.add(phone, assignment.invite, report, data, staleness=self._state.rounds - report.base)
        if not self.masks:
            self._state.roster.count_report(phone, assignment.invite.work, report.chars)
        self.settle(phone, Stage.ACCEPTED)

    def settle(self, phone: str, stage: Stage, refusal: Refusal | None = None) -> None:
        if self.round and (assignment := self.round.unsettled(phone)):
            self.round.move(phone, stage, refusal)
            self._state.roster.members[phone].standing = _STANDINGS[stage]
            if stage is not Stage.DROPPED and not self.holds_outcome(assignment):
                self._outbox.send(phone, assignment.outcome)

    def holds_outcome(self, assignment: Assignment) -> bool:
        """An outcome makes a phone forget its shares, so in a masked round it waits for the end."""
        if not self.masks:
            return False
        return assignment.stage is Stage.ACCEPTED or (assignment.stage is Stage.LATE and self.masks.closing)

    def _largest_report(self) -> int:
        return 4 * self.harvest.length if self._plan.secure else self.offer.ref.transfer.size

    def _invite(self, round: Round, candidates: list[Candidate], now: float) -> dict[str, Invite]:
        count = min(self._plan.invitations(round.wanted) - round.at_work, len(candidates))
        invites = invite(self._state, self._plan, self.offer, candidates, count) if count > 0 else {}
        for phone, invitation in invites.items():
            round.add(phone, Assignment(invitation, self.offer.data, expires=now + self._plan.timing.deadline))
            self._outbox.send(phone, invitation)
        return invites

    def _advance_masks(self, round: Round, masks: MaskedHarvest, now: float) -> None:
        while masks.advance(now, round_is_over=round.is_over(now)):
            for phone in sorted(round.assignments if masks.closing else masks.left_out()):
                self._give_up_on(round, phone)
            self._ask(round, masks)

    def _ask(self, round: Round, masks: MaskedHarvest) -> None:
        for phone, question in masks.unanswered():
            if round.assignments[phone].stage not in (Stage.DROPPED, Stage.REJECTED, Stage.UPLOADING):
                self._outbox.send(phone, question)

    def _give_up_on(self, round: Round, phone: str) -> None:
        if assignment := round.unsettled(phone):
            self._state.roster.members[phone].silent = assignment.stage is Stage.INVITED
            self.settle(phone, Stage.LATE, Refusal.LATE)

    def _tend(self, round: Round, now: float) -> None:
        everyone_ready = round.broadcast_at < math.inf and not round.stages[Stage.INVITED]
        if everyone_ready or now >= round.broadcast_at:
            self._broadcast(round)
        if self._plan.buffered and round.at_work < self._plan.invitations(round.wanted):
            self._invite(round, [e for e in self._state.roster.candidates() if e.name not in round.assignments], now)
        if now >= round.remind_at:
            round.remind_at = now + self._plan.timing.retry
            for phone, assignment in round.assignments.items():
                if now >= round.roll_ends and self._state.roster.members[phone].connection is None:
                    self.settle(phone, Stage.DROPPED, Refusal.LATE)
                elif assignment.stage is Stage.INVITED:
                    seconds = min(max(assignment.expires - now, 0), 1e12)
                    self._outbox.send(phone, replace(assignment.invite, seconds=seconds))
            if self.masks:
                self._ask(round, self.masks)
        for phone, grant in round.uploads.grant(now).items():
            self._outbox.send(phone, grant)

    def _broadcast(self, round: Round) -> None:
        round.broadcast, round.broadcast_at = True, math.inf
        ready = (each.invite.model for each in round.assignments.values() if each.stage is Stage.WORKING)
        self._outbox.broadcast(
            cut(self.offer.data, self.offer.ref.version), sum(ref == self.offer.ref for ref in ready)
        )

    def _close(self, round: Round, now: float) -> None:
        plan, state = self._plan, self._state
        self._step(self.harvest)
        for phone in state.outcomes.keys() - round.assignments.keys():
            state.roster.members[phone].standing = Standing.IDLE
        if self.masks:
            self._tell_outcomes(round, self.masks)
        for phone, assignment in round.assignments.items():
            if not plan.buffered or now >= assignment.expires or state.rounds + 1 == plan.rounds:
                self._give_up_on(round, phone)
        if round.at_work:
            state.in_flight = round.unfinished()
            if round.broadcast_at < math.inf:
                self._broadcast(round)
        state.rounds += 1
        state.chars_trained += self.harvest.chars
        self._outbox.record(self._record(round))
        # Rounds that can invite nobody mustn't use the run up before other phones have come.
        pause = plan.timing.pause if round.assignments else max(plan.timing.pause, _EMPTY_PAUSE)
        state.refusals, state.opens_at = {}, now + pause
        state.outcomes = {name: each.outcome for name, each in round.assignments.items() if each.stage not in UNSETTLED}
        self.offer = Offer.of(state.weights, state.rounds, plan.encoding)
        self.round, self.harvest = None, Harvest(self.harvest.length, plan.algorithm.weighting)

    def _step(self, harvest: Harvest) -> None:
        state, algorithm = self._state, self._plan.algorithm
        if self._private:  # nothing else that the reports say may steer a private run
            if harvest.phones:
                take_step(state, self._private.release(state.rounds + 1, harvest.total(), harvest.phones), algorithm)
        elif (change := harvest.mean()) is not None:
            take_step(state, change, algorithm)
            state.usual_steps = max(1.0, harvest.steps / len(harvest.phones))
            if self.masks and self.masks.unmasked:
                state.peak = self.masks.unmasked.peak
            else:
                state.bounds = Bounds.around(harvest.norms, harvest.weights)

    def _tell_outcomes(self, round: Round, masks: MaskedHarvest) -> None:
        state = self._state
        state.chars_received += masks.chars
        for phone, assignment in round.assignments.items():
            if not self.holds_outcome(assignment):
                continue
            if phone in masks.phones:
                state.roster.count_report(phone, assignment.invite.work, chars=0)
            elif assignment.stage is Stage.ACCEPTED:
                round.move(phone, Stage.REJECTED, Refusal.ROUND_DROPPED)
                state.roster.members[phone].standing = Standing.LATE
                self._outbox.count(Refusal.ROUND_DROPPED)
            self._outbox.send(phone, assignment.outcome)

    def _record(self, round: Round) -> RoundRecord:
        state, roster = self._state, self._state.roster
        return RoundRecord(
            round=state.rounds,
            wanted=round.wanted,
            invited=len(round.assignments) - round.at_work,
            reported=round.stages[Stage.ACCEPTED],
            dropped=round.stages[Stage.DROPPED],
            late=round.stages[Stage.LATE],
            rejected=round.stages[Stage.REJECTED],
            online=sum(member.present for member in roster.members.values()),
            refusals=state.refusals,
            train_loss=self.harvest.train_loss,
            cohort_accuracy=self.harvest.score.accuracy,
            bytes_up=state.bytes_up,
            bytes_down=state.bytes_down,
            chars_trained=state.chars_trained,
            chars_computed=state.chars_received,
            epsilon=self._private.guarantee.spent(state.rounds) if self._private else None,
            fleet="".join(map(roster.standing, islice(roster.members, PHONES_RECORDED))),
        )
