"""The coordinator, as a state machine without I/O: bytes and the time in, messages and records out.

This module deals with what phones say, and `rounds/` with a round's life. Invariants:
- At most one round is open, and none opens until a phone is there.
- A round closes when its cohort is full, when nobody is left to wait for, or at its deadline.
- A report counts once at most. It counts in the round that invited it, unless rounds are buffered.
- The task gets the total of exactly the accepted reports. With none, its state stays.
- Between rounds, `state` is everything.
"""

import math

from fedkeys.broker.protocol import messages
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Stamp, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.broker.protocol.transfers import chunk_count
from fedkeys.coordinator.downloads import Downloads
from fedkeys.coordinator.figures import within_work
from fedkeys.coordinator.outbox import Effect, Outbox
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.round import Assignment, Round, Stage
from fedkeys.coordinator.rounds.buffered import BufferedRounds
from fedkeys.coordinator.rounds.masked import MaskedRounds
from fedkeys.coordinator.rounds.reports import check_report, unreadable_report
from fedkeys.coordinator.rounds.synchronous import SynchronousRounds
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.errors import named
from fedkeys.models.weights import Weights

_DETAIL_CHARS = 200


class Coordinator:
    """Answers phones, and runs the rounds of its plan. Others may read `state`, and never change it."""

    def __init__(self, run_id: str, plan: Plan, state: CoordinatorState) -> None:
        self.plan, self.state = plan, state
        self.topics = Topics(run_id)
        self.stamp = Stamp(run_id, state.instance, state.epoch)
        self._outbox = Outbox(self.topics, state)
        self._rounds: SynchronousRounds
        if masks := plan.aggregator.masks:
            self._rounds = MaskedRounds(plan, state, self._outbox, masks)
        else:
            self._rounds = (BufferedRounds if plan.buffered else SynchronousRounds)(plan, state, self._outbox)
        self._downloads = Downloads(lossy=plan.timing.lossy)
        self.warnings: dict[str, None] = {}
        """What whoever runs it should be told, in the order that it came up."""

    @property
    def round(self) -> Round | None:
        return self._rounds.round

    @property
    def offer(self) -> Offer:
        return self._rounds.offer

    @property
    def largest_transfer(self) -> int:
        """The bytes of the model or of a report, whichever has more."""
        return max(len(self.offer.data), self._rounds.largest_report(self.plan.task.terms(self.state)))

    @property
    def finished(self) -> bool:
        return self.state.rounds >= self.plan.rounds

    @property
    def wake_at(self) -> float:
        if self.round:
            return self._rounds.wake_at(self.round)
        return math.inf if self.finished or self.state.opens_at is None else self.state.opens_at

    def receive(self, topic: str, payload: bytes, now: float) -> list[Effect]:
        """Act on one message from a phone."""
        if self.round:
            self.round.now = now
        if self.round and now >= self.round.deadline:
            self._advance(now)
            if self.state.in_flight:  # the driver must see the state between rounds, and the phone will ask again
                return self._outbox.take()
        if self.state.in_flight and not self.finished:
            self._rounds.open(now)  # work that outlived its round needs another to come back to
        if phone := self.topics.sender(topic):
            try:
                self._dispatch(phone, *unseal(payload), now)
            except ProtocolError as error:
                self._refuse(phone, payload, error)
        else:
            self._outbox.count(Refusal.MALFORMED)
        self._advance(now)
        return self._outbox.take()

    def tick(self, now: float) -> list[Effect]:
        """Act on the passing of time. It is due at `wake_at`."""
        if self.round:
            self.round.now = now
        elif now >= self.wake_at:
            self._rounds.open(now)
        self._advance(now)
        return self._outbox.take()

    def congested(self, now: float) -> None:
        """Hear that messages are queueing on the coordinator's own link. Nothing is repeated while they do."""
        self._downloads.postpone(now)
        if self.round:
            self._rounds.postpone(self.round, now)

    def ask_for_check_ins(self, now: float) -> None:
        """Count phones as away until they check in again, after wills may have been missed."""
        self.state.roster.forget_connections()
        if self.round:
            self.round.check_ins_due = now + self.plan.timing.upload_patience

    def offer_final_model(self, model: Weights) -> None:
        """Offer the model to type on, which need not be the last one that phones trained."""
        self._rounds.offer = self.plan.task.offer(model, self.state.rounds, {})

    def _advance(self, now: float) -> None:
        timing = self.plan.timing
        if timing.lossy and self.round and now >= self.round.deadline and self.round.needs_more_time:
            advice = f"Set a longer {named('deadline')}" + (
                "." if timing.flexible else ", or leave it out to wait for transfers."
            )
            self.warnings[
                f"The deadline of {timing.deadline:g} s is too short for the links or the work: it cut off phones that "
                f"were still downloading, training or uploading, and left the round short. {advice}"
            ] = None
        self._rounds.advance(now)

    def _dispatch(self, phone: str, stamp: Stamp, message: messages.Message, now: float) -> None:
        if stamp.run != self.stamp.run or (
            stamp != self.stamp and not isinstance(message, messages.CheckIn | messages.Gone)
        ):
            raise ProtocolError(Refusal.STALE)
        match message:
            case messages.Gone():
                if self.state.roster.leave(phone, message.connection):
                    self._rounds.settle(phone, Stage.DROPPED, Refusal.LATE)
                return
            case messages.CheckIn():
                self._check_in(phone, message, stamp)
            case messages.Fetch():
                self._fetch(phone, message, now)
            case messages.Report():
                self._report(phone, message, now)
            case messages.Chunk():
                self._chunk(phone, message, now)
            case messages.Keys() | messages.Shares() | messages.Reveal():
                self._masking(phone, message, now)
            case messages.Decline() if self._unsettled(phone, message.assignment):
                if message.reason is Refusal.DIVERGED:
                    self.state.roster.update(phone, diverged=True)
                self._reject(phone, ProtocolError(message.reason))
            case messages.Decline():
                self._outbox.send(phone, messages.Outcome(message.assignment, message.reason))
            case _:
                raise ProtocolError(Refusal.MALFORMED, "phones don't send this type")
        self.state.roster.heard_from(phone)
        if self.round is None and self.state.opens_at is None:
            self.state.opens_at = now + self.plan.timing.gather

    def _check_in(self, phone: str, message: messages.CheckIn, stamp: Stamp) -> None:
        lacks = tuple(name for name in self.plan.task.needs if name not in message.can_run)
        reconnected = self.state.roster.check_in(phone, message, unable=bool(lacks))
        self._outbox.send(phone, messages.Welcome(lacks))
        assignment = self._unsettled(phone)
        if reconnected:
            self._downloads.forget(phone)
        if reconnected and assignment and assignment.stage is not Stage.INVITED:
            remembers = stamp == self.stamp and message.assignment == assignment.invite.assignment
            if not remembers:
                self._rounds.settle(phone, Stage.DROPPED, Refusal.LATE)

    def _fetch(self, phone: str, message: messages.Fetch, now: float) -> None:
        round, assignment = self.round, self._unsettled(phone)
        current = message.version == self.offer.ref.version
        if round and assignment and message.version == assignment.invite.model.version:
            if assignment.stage is Stage.INVITED:
                round.move(phone, Stage.WORKING)
            if message.frozen:
                frozen = range(chunk_count(assignment.invite.model.transfer.frozen_size))
                self._send_chunks(phone, assignment.model_data, messages.Fetch(message.version, list(frozen)), now)
            if message.chunks == []:
                self._rounds.transfer_moved(round, phone, now)
            elif current and message.chunks is None and not round.broadcast:
                round.broadcast_at = min(round.broadcast_at, now + self.plan.timing.gather)
                self._downloads.expect_broadcast(phone, message.version, len(self.offer.data), round.broadcast_at)
            else:
                self._send_chunks(phone, assignment.model_data, message, now)
        elif current:
            self._send_chunks(phone, self.offer.data, message, now)
        elif outcome := self.state.outcomes.get(phone):
            self._outbox.send(phone, outcome)

    def _send_chunks(self, phone: str, model_data: bytes, fetch: messages.Fetch, now: float) -> None:
        for chunk in self._downloads.answer(phone, model_data, fetch, now, self.offer.ref.transfer.frozen_size):
            self._outbox.send(phone, chunk)
            if assignment := self._unsettled(phone):
                assignment.history.bytes_down += len(chunk.data)

    def _report(self, phone: str, report: messages.Report, now: float) -> None:
        round, assignment = self.round, self._unsettled(phone, report.assignment)
        if round is None or assignment is None:
            self._refuse_settled(phone, report.assignment)
            return
        try:
            check_report(report, assignment.invite, self._rounds.terms.length)
        except ProtocolError as error:
            self._reject(phone, error)
            return
        report = within_work(report, assignment.invite.work)
        if assignment.stage is not Stage.UPLOADING:
            round.move(phone, Stage.UPLOADING)
            self.state.chars_received += report.chars
        if grant := round.uploads.request(phone, report, now):
            self._outbox.send(phone, grant)

    def _refuse_settled(self, phone: str, number: int) -> None:
        """A phone that missed its outcome hears the same one again."""
        current = self.round.assignments.get(phone) if self.round else None
        if current and current.invite.assignment == number and self._rounds.holds_outcome(current):
            return
        for outcome in (current and current.outcome, self.state.outcomes.get(phone)):
            if outcome and outcome.assignment == number:
                self._outbox.send(phone, outcome)
                raise ProtocolError(Refusal.LATE if outcome.refusal is Refusal.LATE else Refusal.DUPLICATE)
        member = self.state.roster.members.get(phone)
        earlier = member is not None and member.invited > (current is not None) and number <= self.state.assignments
        refusal = Refusal.STALE if earlier else Refusal.UNINVITED
        self._outbox.send(phone, messages.Outcome(number, refusal))
        raise ProtocolError(refusal)

    def _chunk(self, phone: str, chunk: messages.Chunk, now: float) -> None:
        self.state.bytes_up += len(chunk.data)
        round, assignment = self.round, self._unsettled(phone, chunk.of)
        if round:
            self._rounds.transfer_moved(round, phone, now)
        if round is None or assignment is None:
            return  # it was on its way when its assignment ended
        assignment.history.bytes_up += len(chunk.data)
        try:
            if complete := round.uploads.add(phone, chunk, now):
                self._rounds.accept(phone, assignment, *complete)
        except ProtocolError as error:
            self._reject(phone, error)

    def _masking(self, phone: str, message: messages.Keys | messages.Shares | messages.Reveal, now: float) -> None:
        # A round closes as soon as enough have revealed, so the others did nothing wrong.
        if not self._rounds.hear(phone, message, now) and not isinstance(message, messages.Reveal):
            self._refuse_settled(phone, message.assignment)

    def _unsettled(self, phone: str, number: int | None = None) -> Assignment | None:
        return self.round.unsettled(phone, number) if self.round else None

    def _refuse(self, phone: str, payload: bytes, error: ProtocolError) -> None:
        """Count a message that wasn't used. If it was the message's own fault, tell the phone at once."""
        number = unreadable_report(payload) if error.reason in (Refusal.MALFORMED, Refusal.OVERSIZED) else None
        if number is not None and self._unsettled(phone, number or None):
            self._reject(phone, error)
            return
        self._outbox.count(error.reason)
        if error.detail:
            self._outbox.send(phone, messages.Outcome(0, error.reason, error.detail[:_DETAIL_CHARS]))

    def _reject(self, phone: str, error: ProtocolError) -> None:
        if assignment := self._unsettled(phone):
            assignment.detail = error.detail[:_DETAIL_CHARS]
        self._rounds.settle(phone, Stage.REJECTED, error.reason)
        self._outbox.count(error.reason)
