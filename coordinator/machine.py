"""The coordinator, as a state machine without I/O: bytes and the time in, messages and records out.

This module deals with what phones say, and `conductor` with a round's life. Invariants:
- At most one round is open, and none opens until a phone is there.
- A round closes when its cohort is full, when nobody is left to wait for, or at its deadline.
- A report counts once at most. It counts in the round that invited it, unless rounds are buffered.
- The server's step gets the average of exactly the accepted reports. With none, the model stays.
- Between rounds, `state` is everything.
"""

import math

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.chunks import cut
from fedkeys.broker.protocol.envelope import Stamp, unseal
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import (
    CheckIn,
    Chunk,
    Decline,
    Fetch,
    Gone,
    Keys,
    Message,
    Outcome,
    Report,
    Reveal,
    Shares,
    Welcome,
)  # fmt: skip
from fedkeys.broker.protocol.topics import Topics
from fedkeys.coordinator.algorithm.bounds import check_report
from fedkeys.coordinator.algorithm.global_model import Offer
from fedkeys.coordinator.outbox import Effect as Effect
from fedkeys.coordinator.outbox import Outbox
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.privacy.noise import PrivateAverage
from fedkeys.coordinator.rounds.buffered import BufferedConductor
from fedkeys.coordinator.rounds.masked import MaskedConductor
from fedkeys.coordinator.rounds.round import Assignment, Round, Stage
from fedkeys.coordinator.rounds.synchronous import Conductor
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.weights import Weights


class Coordinator:
    def __init__(self, run_id: str, plan: Plan, state: CoordinatorState, private: PrivateAverage | None = None) -> None:
        self.plan, self.state = plan, state
        self.topics = Topics(run_id)
        self.stamp = Stamp(run_id, state.instance, state.epoch)
        self._outbox = Outbox(self.topics, state)
        conductor = MaskedConductor if plan.secure else BufferedConductor if plan.buffered else Conductor
        self._conductor = conductor(plan, state, self._outbox, private)
        self._resent_since, self._resent = -math.inf, 0

    @property
    def round(self) -> Round | None:
        return self._conductor.round

    @property
    def offer(self) -> Offer:
        return self._conductor.offer

    @property
    def finished(self) -> bool:
        return self.state.rounds >= self.plan.rounds

    @property
    def wake_at(self) -> float:
        if self.round:
            return self._conductor.wake_at(self.round)
        return math.inf if self.finished or self.state.opens_at is None else self.state.opens_at

    def receive(self, topic: str, payload: bytes, now: float) -> list[Effect]:
        if self.round and now >= self.round.deadline:
            self._conductor.advance(now)
            if self.state.in_flight:  # the driver must see the state between rounds, and the phone will ask again
                return self._outbox.take()
        if self.state.in_flight and not self.finished:
            self._conductor.open(now)  # work that outlived its round needs another to come back to
        try:
            phone = self.topics.sender(topic)
            if phone is None:
                raise ProtocolError(Refusal.MALFORMED)
            self._dispatch(phone, *unseal(payload), now)
        except ProtocolError as error:
            self._outbox.count(error.reason)
        self._conductor.advance(now)
        return self._outbox.take()

    def tick(self, now: float) -> list[Effect]:
        if self.round is None and now >= self.wake_at:
            self._conductor.open(now)
        self._conductor.advance(now)
        return self._outbox.take()

    def call_the_roll(self, now: float) -> None:
        """After wills may have been missed. Phones count as away until they check in again."""
        self.state.roster.forget_connections()
        if self.round:
            self.round.roll_ends = now + self.plan.timing.upload_patience

    def offer_finally(self, model: Weights) -> None:
        """The model to type on, which need not be the last one that phones trained."""
        self._conductor.offer = Offer.of(model, self.state.rounds, self.plan.encoding)

    def _dispatch(self, phone: str, stamp: Stamp, message: Message, now: float) -> None:
        if stamp.run != self.stamp.run or (stamp != self.stamp and not isinstance(message, CheckIn | Gone)):
            raise ProtocolError(Refusal.STALE)
        match message:
            case Gone():
                if self.state.roster.leave(phone, message.connection):
                    self._conductor.settle(phone, Stage.DROPPED, Refusal.LATE)
                return
            case CheckIn():
                self._check_in(phone, message, stamp)
            case Fetch():
                self._fetch(phone, message, now)
            case Report():
                self._report(phone, message)
            case Chunk():
                self._chunk(phone, message, now)
            case Keys() | Shares() | Reveal():
                self._masking(phone, message)
            case Decline() if self._unsettled(phone, message.assignment):
                self._reject(phone, message.reason)
            case Decline():
                self._outbox.send(phone, Outcome(message.assignment, message.reason))
            case _:
                raise ProtocolError(Refusal.MALFORMED)
        self.state.roster.heard_from(phone)
        if self.round is None and self.state.opens_at is None:
            self.state.opens_at = now + self.plan.timing.gather

    def _check_in(self, phone: str, message: CheckIn, stamp: Stamp) -> None:
        reconnected = self.state.roster.check_in(phone, message)
        self._outbox.send(phone, Welcome())
        assignment = self._unsettled(phone)
        if reconnected and assignment and assignment.stage is not Stage.INVITED:
            remembers = stamp == self.stamp and message.assignment == assignment.invite.assignment
            if not remembers:
                self._conductor.settle(phone, Stage.DROPPED, Refusal.LATE)

    def _fetch(self, phone: str, message: Fetch, now: float) -> None:
        round, assignment = self.round, self._unsettled(phone)
        current = message.version == self.offer.ref.version
        if round and assignment and message.version == assignment.invite.model.version:
            if assignment.stage is Stage.INVITED:
                round.move(phone, Stage.WORKING)
            if current and message.chunks is None and not round.broadcast:
                round.broadcast_at = min(round.broadcast_at, now + self.plan.timing.gather)
            else:
                self._send_chunks(phone, assignment.model_data, message, now)
        elif current:
            self._send_chunks(phone, self.offer.data, message, now)
        elif outcome := self.state.outcomes.get(phone):
            self._outbox.send(phone, outcome)

    def _send_chunks(self, phone: str, model_data: bytes, fetch: Fetch, now: float) -> None:
        if now >= self._resent_since + 1:
            self._resent_since, self._resent = now, 0
        # Whoever is passed over asks again, except on a driver that loses nothing.
        if self._resent < limits.CHUNKS_IN_FLIGHT or self.plan.timing.retry == math.inf:
            for chunk in cut(model_data, fetch.version, fetch.chunks):
                self._resent += 1
                self._outbox.send(phone, chunk)

    def _report(self, phone: str, report: Report) -> None:
        round, assignment = self.round, self._unsettled(phone, report.assignment)
        if round is None or assignment is None:
            self._refuse_settled(phone, report.assignment)
            return
        try:
            check_report(report, assignment.invite, self._conductor.harvest.length)
        except ProtocolError as error:
            self._reject(phone, error.reason)
            return
        if assignment.stage is not Stage.UPLOADING:
            round.move(phone, Stage.UPLOADING)
            self.state.chars_received += report.chars
        if grant := round.uploads.request(phone, report):
            self._outbox.send(phone, grant)

    def _refuse_settled(self, phone: str, number: int) -> None:
        """A phone that missed its outcome hears the same one again."""
        current = self.round.assignments.get(phone) if self.round else None
        if current and current.invite.assignment == number and self._conductor.holds_outcome(current):
            return
        for outcome in (current and current.outcome, self.state.outcomes.get(phone)):
            if outcome and outcome.assignment == number:
                self._outbox.send(phone, outcome)
                raise ProtocolError(Refusal.LATE if outcome.refusal is Refusal.LATE else Refusal.DUPLICATE)
        member = self.state.roster.members.get(phone)
        earlier = member is not None and member.invited > (current is not None) and number <= self.state.assignments
        refusal = Refusal.STALE if earlier else Refusal.UNINVITED
        self._outbox.send(phone, Outcome(number, refusal))
        raise ProtocolError(refusal)

    def _chunk(self, phone: str, chunk: Chunk, now: float) -> None:
        self.state.bytes_up += len(chunk.data)
        round, assignment = self.round, self._unsettled(phone, chunk.of)
        if round is None or assignment is None:
            return  # it was on its way when its assignment ended
        try:
            if complete := round.uploads.add(phone, chunk, now):
                self._conductor.accept(phone, assignment, *complete)
        except ProtocolError as error:
            self._reject(phone, error.reason)

    def _masking(self, phone: str, message: Keys | Shares | Reveal) -> None:
        # A round closes as soon as enough have revealed, so the others did nothing wrong.
        if not self._conductor.hear(phone, message) and not isinstance(message, Reveal):
            self._refuse_settled(phone, message.assignment)

    def _unsettled(self, phone: str, number: int | None = None) -> Assignment | None:
        return self.round.unsettled(phone, number) if self.round else None

    def _reject(self, phone: str, refusal: Refusal) -> None:
        self._conductor.settle(phone, Stage.REJECTED, refusal)
        self._outbox.count(refusal)
