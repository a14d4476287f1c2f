"""The coordinator, as a state machine without I/O: bytes and the time in, messages and records out.

Invariants:
- At most one round is open, and none opens until a phone is there.
- A round closes when its cohort is full, when nobody is left to wait for, or at its deadline.
- A report counts once at most, and only in the round that invited it.
- The server's step gets the average of exactly the accepted reports. With none, the model stays.
- Between rounds, `state` is everything.
"""

import math

from msgspec.structs import replace

from fedkeys.broker import limits
from fedkeys.broker.chunks import cut
from fedkeys.broker.effects import Send
from fedkeys.broker.envelope import Stamp, unseal
from fedkeys.broker.errors import ProtocolError, Refusal
from fedkeys.broker.messages import CheckIn, Chunk, Decline, Fetch, Gone, Invite, Message, Outcome, Report, Welcome
from fedkeys.broker.progress import RoundRecord, Standing
from fedkeys.broker.topics import Topics
from fedkeys.coordinator.bounds import Bounds, check_report
from fedkeys.coordinator.global_model import Offer, take_step
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.round import UNSETTLED, Assignment, Round, Stage
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.uploads import Uploads
from fedkeys.models.errors import InputError
from fedkeys.models.seeds import generator
from fedkeys.models.weights import Architecture

Effect = Send | RoundRecord

_STANDINGS = {Stage.ACCEPTED: Standing.REPORTED, Stage.REJECTED: Standing.DROPPED, Stage.DROPPED: Standing.DROPPED}


class Coordinator:
    def __init__(self, run_id: str, plan: Plan, state: CoordinatorState) -> None:
        self.plan, self.state = plan, state
        self.topics = Topics(run_id)
        self.stamp = Stamp(run_id, state.instance, state.epoch)
        self.offer = Offer.of(state, plan.encoding)
        self.round: Round | None = None
        self._effects: list[Effect] = []
        self._resent_since, self._resent = -math.inf, 0

    @property
    def finished(self) -> bool:
        return self.state.rounds >= self.plan.rounds

    @property
    def wake_at(self) -> float:
        if round := self.round:
            return min(round.deadline, round.broadcast_at, round.remind_at, round.uploads.wake_at)
        return math.inf if self.finished or self.state.opens_at is None else self.state.opens_at

    def receive(self, topic: str, payload: bytes, now: float) -> list[Effect]:
        if self.round and now >= self.round.deadline:
            self._close(self.round, now)
        try:
            phone = self.topics.sender(topic)
            if phone is None:
                raise ProtocolError(Refusal.MALFORMED)
            self._dispatch(phone, *unseal(payload), now)
        except ProtocolError as error:
            self._count(error.reason)
        return self._advance(now)

    def tick(self, now: float) -> list[Effect]:
        if self.round is None and now >= self.wake_at:
            self._open(now)
        return self._advance(now)

    def _advance(self, now: float) -> list[Effect]:
        if self.round and self.round.is_over(now):
            self._close(self.round, now)
        elif self.round:
            self._tend(self.round, now)
        effects, self._effects = self._effects, []
        return effects

    # What phones say

    def _dispatch(self, phone: str, stamp: Stamp, message: Message, now: float) -> None:
        if stamp.run != self.stamp.run or (stamp != self.stamp and not isinstance(message, CheckIn | Gone)):
            raise ProtocolError(Refusal.STALE)
        match message:
            case Gone():
                if self.state.roster.leave(phone, message.connection):
                    self._drop(phone)
                return
            case CheckIn():
                self._check_in(phone, message, stamp)
            case Fetch():
                self._fetch(phone, message, now)
            case Report():
                self._report(phone, message)
            case Chunk():
                self._chunk(phone, message, now)
            case Decline():
                if self._unsettled(phone, message.assignment):
                    self._settle(phone, Stage.REJECTED, message.reason)
                else:
                    self._send(phone, Outcome(message.assignment, message.reason))
            case _:
                raise ProtocolError(Refusal.MALFORMED)
        self.state.roster.heard_from(phone)
        if self.round is None and self.state.opens_at is None:
            self.state.opens_at = now + self.plan.timing.gather

    def _check_in(self, phone: str, message: CheckIn, stamp: Stamp) -> None:
        reconnected = self.state.roster.check_in(phone, message)
        self._send(phone, Welcome())
        assignment = self._unsettled(phone)
        if reconnected and assignment and assignment.stage is not Stage.INVITED:
            remembers = stamp == self.stamp and message.assignment == assignment.invite.assignment
            if not remembers:
                self._drop(phone)

    def _fetch(self, phone: str, message: Fetch, now: float) -> None:
        if message.version != self.offer.ref.version:
            if outcome := self.state.outcomes.get(phone):
                self._send(phone, outcome)
            return
        round, assignment = self.round, self._unsettled(phone)
        if round and assignment and assignment.stage is Stage.INVITED:
            round.move(phone, Stage.WORKING)
        if round and assignment and message.chunks is None and not round.broadcast:
            round.broadcast_at = min(round.broadcast_at, now + self.plan.timing.gather)
        else:
            if now >= self._resent_since + 1:
                self._resent_since, self._resent = now, 0
            if self._resent < limits.CHUNKS_IN_FLIGHT:  # in any one second; whoever is passed over asks again
                for chunk in cut(self.offer.data, message.version, message.chunks):
                    self._resent += 1
                    self._send(phone, chunk)

    def _report(self, phone: str, report: Report) -> None:
        round, assignment = self.round, self._unsettled(phone, report.assignment)
        if round is None or assignment is None:
            self._refuse_settled(phone, report.assignment)
            return
        try:
            check_report(report, assignment.invite, round.length)
        except ProtocolError as error:
            self._settle(phone, Stage.REJECTED, error.reason)
            return
        if assignment.stage is not Stage.UPLOADING:
            round.move(phone, Stage.UPLOADING)
            self.state.chars_received += report.chars
        if grant := round.uploads.request(phone, report):
            self._send(phone, grant)

    def _refuse_settled(self, phone: str, number: int) -> None:
        """A phone that missed its outcome hears the same one again."""
        current = self.round.assignments.get(phone) if self.round else None
        for outcome in (current and current.outcome, self.state.outcomes.get(phone)):
            if outcome and outcome.assignment == number:
                self._send(phone, outcome)
                raise ProtocolError(Refusal.LATE if outcome.refusal is Refusal.LATE else Refusal.DUPLICATE)
        member = self.state.roster.members.get(phone)
        earlier = member is not None and member.invited > (current is not None) and number <= self.state.assignments
        refusal = Refusal.STALE if earlier else Refusal.UNINVITED
        self._send(phone, Outcome(number, refusal))
        raise ProtocolError(refusal)

    def _chunk(self, phone: str, chunk: Chunk, now: float) -> None:
        self.state.bytes_up += len(chunk.data)
        if self.round is None or not self._unsettled(phone, chunk.of):
            return  # it was on its way when its assignment ended
        try:
            if complete := self.round.uploads.add(phone, chunk, now):
                self.round.accept(phone, *complete, self.plan.algorithm.weighting)
                self.state.roster.members[phone].count_report()
                self._settle(phone, Stage.ACCEPTED)
        except ProtocolError as error:
            self._settle(phone, Stage.REJECTED, error.reason)

    # A round's life

    def _open(self, now: float) -> None:
        plan, state, number = self.plan, self.state, self.state.rounds + 1
        state.opens_at = None
        candidates = state.roster.candidates()
        if not candidates:
            return
        wanted = min(plan.wanted(len(state.roster.members)), len(candidates))
        count = min(plan.invitations(wanted), len(candidates))
        chosen = plan.algorithm.selection(candidates, count, generator(plan.seed, "selection", number))
        if not set(chosen) <= set(candidates):
            raise InputError("The selection rule returned something that wasn't among its candidates.")
        work, deadline = plan.algorithm.local_work(number), plan.timing.deadline
        bounds = (state.bounds or Bounds.cautious()).for_work(work) if plan.algorithm.defended else Bounds()
        assignments = {}
        for phone, *_ in dict.fromkeys(chosen):
            state.assignments += 1
            invite = Invite(
                state.assignments, number, self.offer.ref, work, plan.seed, plan.encoding,
                max_norm=bounds.norm, max_weight=bounds.weight, seconds=min(deadline, 1e12),
            )  # fmt: skip
            assignments[phone] = Assignment(invite)
            state.roster.members[phone].count_invitation(work)
            self._send(phone, invite)
        uploads = Uploads(self.offer.ref.transfer.size, plan.timing.upload_patience)
        wanted = len(assignments) if plan.wait_for_all else wanted
        self.round = Round(assignments, wanted, now, deadline, Architecture.of(state.weights).size, uploads)
        self.round.remind_at = now + plan.timing.retry

    def _tend(self, round: Round, now: float) -> None:
        everyone_ready = round.broadcast_at < math.inf and not round.stages[Stage.INVITED]
        if everyone_ready or now >= round.broadcast_at:
            round.broadcast, round.broadcast_at = True, math.inf
            self._effects += [Send(self.topics.model, chunk) for chunk in cut(self.offer.data, self.offer.ref.version)]
            self.state.bytes_down += len(self.offer.data) * round.stages[Stage.WORKING]
        if now >= round.remind_at:
            round.remind_at = now + self.plan.timing.retry
            for phone, assignment in round.assignments.items():
                if assignment.stage is Stage.INVITED:
                    self._send(phone, replace(assignment.invite, seconds=min(round.deadline - now, 1e12)))
        for phone, grant in round.uploads.grant(now).items():
            self._send(phone, grant)

    def _close(self, round: Round, now: float) -> None:
        state = self.state
        change = round.average.mean()
        if change is not None:
            take_step(state, change, self.plan.algorithm)
            state.bounds = Bounds.around(round.norms, round.weights)
        for phone in state.outcomes.keys() - round.assignments.keys():
            state.roster.members[phone].standing = Standing.IDLE
        for phone, assignment in round.assignments.items():
            if assignment.stage in UNSETTLED:
                member = state.roster.members[phone]
                member.standing, member.silent = Standing.LATE, assignment.stage is Stage.INVITED
                assignment.refusal = Refusal.LATE
                self._send(phone, assignment.outcome)
        state.rounds += 1
        state.chars_trained += round.chars
        self._effects.append(self._record(round))
        state.refusals, state.opens_at = {}, now + self.plan.timing.pause
        self.offer = Offer.of(state, self.plan.encoding)
        state.outcomes = {phone: assignment.outcome for phone, assignment in round.assignments.items()}
        self.round = None

    def _record(self, round: Round) -> RoundRecord:
        state = self.state
        return RoundRecord(
            round=state.rounds,
            wanted=round.wanted,
            invited=len(round.assignments),
            reported=round.stages[Stage.ACCEPTED],
            dropped=round.stages[Stage.DROPPED],
            late=sum(round.stages[stage] for stage in UNSETTLED),
            rejected=round.stages[Stage.REJECTED],
            online=sum(member.present for member in state.roster.members.values()),
            refusals=state.refusals,
            train_loss=round.train_loss,
            cohort_accuracy=round.score.accuracy,
            bytes_up=state.bytes_up,
            bytes_down=state.bytes_down,
            chars_trained=state.chars_trained,
            chars_computed=state.chars_received,
        )

    # Small helpers

    def _unsettled(self, phone: str, number: int | None = None) -> Assignment | None:
        assignment = self.round.assignments.get(phone) if self.round else None
        if assignment and assignment.stage in UNSETTLED and number in (None, assignment.invite.assignment):
            return assignment
        return None

    def _drop(self, phone: str) -> None:
        if self.round and self._unsettled(phone):
            self.round.move(phone, Stage.DROPPED, Refusal.LATE)
            self.state.roster.members[phone].standing = Standing.DROPPED

    def _settle(self, phone: str, stage: Stage, refusal: Refusal | None = None) -> None:
        if self.round:
            self.round.move(phone, stage, refusal)
            self.state.roster.members[phone].standing = _STANDINGS[stage]
            self._send(phone, self.round.assignments[phone].outcome)
        if refusal:
            self._count(refusal)

    def _count(self, refusal: Refusal) -> None:
        self.state.refusals[refusal] = self.state.refusals.get(refusal, 0) + 1

    def _send(self, phone: str, message: Message) -> None:
        if isinstance(message, Chunk):
            self.state.bytes_down += len(message.data)
        self._effects.append(Send(self.topics.down(phone), message))
