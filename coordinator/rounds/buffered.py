"""Rounds that phones work on across, where each that finishes is replaced at once (FedBuff, Nguyen et al. 2022)."""

import math

from fedkeys.coordinator.round import Round
from fedkeys.coordinator.rounds.synchronous import SynchronousRounds


class BufferedRounds(SynchronousRounds):
    """Keeps a steady number of phones at work, and hands unfinished work on to the next round."""

    def _invite_replacements(self, round: Round, now: float) -> None:
        if round.at_work < self._plan.cohort.invitations(round.wanted):
            round.reminders = 0
            self._invite(round, self._state.roster.candidates(busy=round.assignments), now)

    def _settle_remaining(self, round: Round, now: float) -> None:
        last_round = self._state.rounds + 1 == self._plan.rounds
        for phone, assignment in round.assignments.items():
            if last_round or now >= assignment.expires:
                self._give_up_on(round, phone)
        if round.at_work:
            self._state.in_flight = round.unfinished()
            if round.broadcast_at < math.inf:
                self._broadcast(round)
