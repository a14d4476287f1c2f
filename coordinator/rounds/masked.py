"""Rounds whose reports are masked: keys and shares go before them, and the unmasking between their end and the step."""

from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Invite, Keys, Report, Reveal, Shares
from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.algorithm.selection import Candidate
from fedkeys.coordinator.rounds.masked_reports import MaskedHarvest
from fedkeys.coordinator.rounds.round import Assignment, Round, Stage
from fedkeys.coordinator.rounds.synchronous import Conductor


class MaskedConductor(Conductor):
    _fewest_phones = FEWEST_REPORTS

    @property
    def _masks(self) -> MaskedHarvest:
        """The harvest of any round that has invited someone."""
        assert isinstance(self.harvest, MaskedHarvest)
        return self.harvest

    def wake_at(self, round: Round) -> float:
        return min(self._masks.stage_ends, round.remind_at if self._masks.closing else super().wake_at(round))

    def accept(self, phone: str, assignment: Assignment, report: Report, data: bytes) -> None:
        """The roster counts the report only once the sum is known."""
        self._masks.add(phone, assignment.invite, report, data, staleness=0)
        self.settle(phone, Stage.ACCEPTED)

    def holds_outcome(self, assignment: Assignment) -> bool:
        """An outcome makes a phone forget its shares."""
        return assignment.stage is Stage.ACCEPTED or (assignment.stage is Stage.LATE and self._masks.closing)

    def hear(self, phone: str, message: Keys | Shares | Reveal) -> bool:
        assignment = self.round.assignments.get(phone) if self.round else None
        if assignment is None or assignment.invite.assignment != message.assignment:
            return False
        self._masks.hear(phone, message)
        return True

    def advance(self, now: float) -> None:
        round = self.round
        while round and round.assignments and self._masks.advance(now, round_is_over=round.is_over(now)):
            for phone in sorted(round.assignments if self._masks.closing else self._masks.left_out()):
                self._give_up_on(round, phone)
            self._ask(round)
        super().advance(now)

    def _largest_report(self) -> int:
        return 4 * self.harvest.length

    def _invite(self, round: Round, candidates: list[Candidate], now: float) -> dict[str, Invite]:
        if invites := super()._invite(round, candidates, now):
            self.harvest = MaskedHarvest(self.harvest.length, invites, self._plan.timing.exchange, now)
        return invites

    def _remind(self, round: Round, now: float) -> None:
        super()._remind(round, now)
        self._ask(round)

    def _ask(self, round: Round) -> None:
        for phone, question in self._masks.unanswered():
            if round.assignments[phone].stage not in (Stage.DROPPED, Stage.REJECTED, Stage.UPLOADING):
                self._outbox.send(phone, question)

    def _can_close(self, round: Round, now: float) -> bool:
        return not round.assignments or self._masks.done

    def _fit_next_round(self) -> None:
        assert self._masks.unmasked
        self._state.peak = self._masks.unmasked.peak

    def _wind_up(self, round: Round, now: float) -> None:
        state = self._state
        state.chars_received += self.harvest.chars
        for phone, assignment in round.assignments.items():
            if not self.holds_outcome(assignment):
                continue
            if phone in self.harvest.phones:
                state.roster.count_report(phone, assignment.invite.work)
            elif assignment.stage is Stage.ACCEPTED:
                round.move(phone, Stage.REJECTED, Refusal.ROUND_DROPPED)
                state.roster.members[phone].standing = Standing.LATE
                self._outbox.count(Refusal.ROUND_DROPPED)
            self._outbox.send(phone, assignment.outcome)
