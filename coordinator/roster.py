"""Who is there, as far as messages tell."""

import math
from itertools import islice

import msgspec

from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import CheckIn, Invite, Report
from fedkeys.broker.protocol.progress import PHONES_RECORDED, Standing
from fedkeys.broker.protocol.work import LocalWork

# The power of two above the heaviest report. A phone that claimed endless text would stay the freshest for ever.
_LARGEST_TEXT = 2**24


class Member(msgspec.Struct, gc=False):
    connection: str | None = None
    """None once its will has come."""
    silent: bool = False
    """It ignored an invitation. Brokers lose wills, so this too counts as being away."""
    standing: Standing = Standing.IDLE
    invited: int = 0
    reported: int = 0
    text_size: int = 0
    passes: float = 0.0
    """About how many times it has been asked to train on its whole text."""
    loss: float | None = None
    once: bool = False
    diverged: bool = False
    """It has said that its training diverged, and has had no report accepted since."""
    unable: bool = False
    """It can't run this run's algorithm or network, so it is never invited."""
    last_accepted: int | None = None
    """The assignment of its last accepted report."""
    min_cohort: int = 0
    """The smallest masked sum that it reports into; 0 if it doesn't insist on masks."""

    @property
    def present(self) -> bool:
        return self.connection is not None and not self.silent

    def as_candidate(self, name: str) -> Candidate:
        return Candidate(name, self.invited, self.reported, self.passes, self.text_size, self.loss)

    def count_invitation(self, work: LocalWork) -> None:
        """Count an invitation and its passes now, or phones too slow ever to report would stay first in line."""
        self.invited, self.standing = self.invited + 1, Standing.TRAINING
        self.passes += self.passes_asked(work)

    def passes_asked(self, work: LocalWork) -> float:
        sample = work.max_examples * work.window if work.max_examples else math.inf
        return min(1.0, sample / self.text_size) if self.text_size else 1.0


class Roster(msgspec.Struct):
    members: dict[str, Member] = {}
    reports: int = 0
    """Accepted ones, of all members."""

    @property
    def divergence_is_shared(self) -> bool:
        """Whether more than one phone's word says that training diverges, unless there is only one phone."""
        return sum(member.diverged for member in self.members.values()) >= min(2, len(self.members))

    def count_report(self, phone: str, invite: Invite, report: Report | None = None) -> None:
        """Count an accepted report. A masked one tells nothing more than that it came."""
        member, work, chars = self.members[phone], invite.work, report.chars if report else 0
        member.last_accepted = invite.assignment
        member.loss = report.loss if report and chars else None
        member.reported, self.reports = member.reported + 1, self.reports + 1
        member.diverged = False
        if work.seconds and chars and member.text_size:  # only now is it known how far the phone came
            member.passes += chars / member.text_size - member.passes_asked(work)
        if member.once:
            member.connection = None

    def check_in(self, phone: str, message: CheckIn, *, unable: bool = False) -> bool:
        """Enter a phone, and tell whether its connection is a new one."""
        if phone not in self.members and len(self.members) >= limits.PHONES:
            raise ProtocolError(Refusal.TOO_MANY_PHONES)
        member = self.members.setdefault(phone, Member())
        new = member.connection != message.connection
        member.connection, member.once, member.unable = message.connection, message.once, unable
        member.text_size, member.min_cohort = min(message.text_size, _LARGEST_TEXT), message.min_cohort
        return new

    def leave(self, phone: str, connection: str) -> bool:
        """Mark a phone as gone, and say so, unless the will is a straggler from an earlier connection."""
        member = self.members.get(phone)
        if member is None or member.connection != connection:
            return False
        member.connection = None
        return True

    def last_accepted(self, phone: str) -> int | None:
        return self.members[phone].last_accepted if phone in self.members else None

    def heard_from(self, phone: str) -> None:
        if phone in self.members:
            self.members[phone].silent = False

    def forget_connections(self) -> None:
        for member in self.members.values():
            member.connection = None

    def candidates(self) -> list[Candidate]:
        present = sorted(name for name, member in self.members.items() if member.present and not member.unable)
        return [self.members[name].as_candidate(name) for name in present]

    def letters(self) -> str:
        """Give the standing of each of the first phones, for a round's record."""
        return "".join(map(self.standing, islice(self.members, PHONES_RECORDED)))

    def willing(self, candidates: list[Candidate], masked_cohort: int) -> list[Candidate]:
        """Leave out the phones that insist on a larger masked sum than the cohort, or than the rest can make."""
        demands = sorted(self.members[each.phone].min_cohort for each in candidates)
        possible = [demand for size, demand in enumerate(demands, 1) if demand <= min(size, masked_cohort)]
        largest = max(possible, default=0)
        return [each for each in candidates if self.members[each.phone].min_cohort <= largest]

    def standing(self, phone: str) -> Standing:
        member = self.members.get(phone)
        if member is None or (member.standing is Standing.IDLE and not member.present):
            return Standing.OFFLINE
        return member.standing
