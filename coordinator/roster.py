"""Who is there, as far as messages tell.

Most phones that were ever heard of are offline. So the counts and the candidates are kept up to date as each member
changes, and no round goes through all the members.
"""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import CheckIn, Invite, Report
from fedkeys.broker.protocol.progress import PHONES_RECORDED, Standing
from fedkeys.broker.protocol.work import LocalWork

# The power of two above the heaviest report. A phone that claimed endless text would stay the freshest for ever.
_LARGEST_TEXT = 2**24
_NAME = attrgetter("phone")


class Member(msgspec.Struct, frozen=True, gc=False):
    """What is known of one phone. Checkpoints store the fields in this order, so a new one goes last."""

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

    @property
    def shown_as(self) -> Standing:
        return Standing.OFFLINE if self.standing is Standing.IDLE and not self.present else self.standing

    def as_candidate(self, name: str) -> Candidate:
        return Candidate(name, self.invited, self.reported, self.passes, self.text_size, self.loss)

    def passes_asked(self, work: LocalWork) -> float:
        sample = work.max_examples * work.window if work.max_examples else math.inf
        return min(1.0, sample / self.text_size) if self.text_size else 1.0


_STRANGER = Member()


class Roster(msgspec.Struct, dict=True):
    """Every phone that was heard of. Members change only through its methods."""

    members: dict[str, Member] = {}
    """In the order in which they were first heard of."""
    reports: int = 0
    """Accepted ones, of all members."""

    def __post_init__(self) -> None:
        self.changed = dict.fromkeys(self.members)
        """The members that no checkpoint holds as they now are."""
        self.standings = Counter[Standing]()
        self.online = self.unable = 0
        self._demands: dict[str, int] = {}
        """The `min_cohort` of each present member that has one."""
        self._candidates: list[Candidate] = []
        """Sorted by name."""
        for name, member in self.members.items():
            self._index(name, member)

    @property
    def divergence_is_shared(self) -> bool:
        """Whether more than one phone's word says that training diverges, unless there is only one phone."""
        return sum(member.diverged for member in self.members.values()) >= min(2, len(self.members))

    @property
    def largest_demand(self) -> int:
        """The largest masked sum that a present phone insists on, or 0."""
        return max(self._demands.values(), default=0)

    def update(self, phone: str, **fields: Any) -> None:
        """Change some of a member's fields, after entering it if it is new."""
        old = self.members.get(phone)
        new = replace(old or _STRANGER, **fields)
        if new != old:
            if old:
                self._unindex(phone, old)
            self.members[phone], self.changed[phone] = new, None
            self._index(phone, new)

    def count_invitation(self, phone: str, work: LocalWork) -> None:
        """Count an invitation and its passes now, or phones too slow ever to report would stay first in line."""
        member = self.members[phone]
        passes = member.passes + member.passes_asked(work)
        self.update(phone, invited=member.invited + 1, standing=Standing.TRAINING, passes=passes)

    def count_report(self, phone: str, invite: Invite, report: Report | None = None) -> None:
        """Count an accepted report. A masked one tells nothing more than that it came."""
        member, work, chars = self.members[phone], invite.work, report.chars if report else 0
        passes = member.passes
        if work.seconds and chars and member.text_size:  # only now is it known how far the phone came
            passes += chars / member.text_size - member.passes_asked(work)
        self.reports += 1
        self.update(
            phone,
            last_accepted=invite.assignment,
            loss=report.loss if report and chars else None,
            reported=member.reported + 1,
            diverged=False,
            passes=passes,
            connection=None if member.once else member.connection,
        )

    def check_in(self, phone: str, message: CheckIn, *, unable: bool = False) -> bool:
        """Enter a phone, and tell whether its connection is a new one."""
        if phone not in self.members and len(self.members) >= limits.PHONES:
            raise ProtocolError(Refusal.TOO_MANY_PHONES)
        new = self.members.get(phone, _STRANGER).connection != message.connection
        self.update(
            phone,
            connection=message.connection,
            once=message.once,
            unable=unable,
            text_size=min(message.text_size, _LARGEST_TEXT),
            min_cohort=message.min_cohort,
        )
        return new

    def leave(self, phone: str, connection: str) -> bool:
        """Mark a phone as gone, and say so, unless the will is a straggler from an earlier connection."""
        if self.members.get(phone, _STRANGER).connection != connection:
            return False
        self.update(phone, connection=None)
        return True

    def last_accepted(self, phone: str) -> int | None:
        return self.members.get(phone, _STRANGER).last_accepted

    def heard_from(self, phone: str) -> None:
        if self.members.get(phone, _STRANGER).silent:
            self.update(phone, silent=False)

    def forget_connections(self) -> None:
        connected = (phone for phone, member in self.members.items() if member.connection is not None)
        for phone in sorted(connected, reverse=True):  # a list shrinks fastest at its end
            self.update(phone, connection=None)

    def candidates(self, busy: Iterable[str] = ()) -> list[Candidate]:
        """List the phones that are present and able, and not `busy`, by name."""
        free = self._candidates.copy()
        for phone in busy:
            _remove(free, phone)
        return free

    def letters(self) -> str:
        """Give the standing of each of the first phones, for a round's record."""
        return "".join(member.shown_as for member in islice(self.members.values(), PHONES_RECORDED))

    def willing(self, candidates: list[Candidate], masked_cohort: int) -> list[Candidate]:
        """Leave out the phones that insist on a larger masked sum than the cohort, or than the rest can make."""
        if not self._demands:
            return candidates
        demands = sorted(self._demands.get(each.phone, 0) for each in candidates)
        possible = [demand for size, demand in enumerate(demands, 1) if demand <= min(size, masked_cohort)]
        largest = max(possible, default=0)
        return [each for each in candidates if self._demands.get(each.phone, 0) <= largest]

    def standing(self, phone: str) -> Standing:
        return self.members.get(phone, _STRANGER).shown_as

    def _index(self, name: str, member: Member) -> None:
        self._count(member, 1)
        if member.present and member.min_cohort:
            self._demands[name] = member.min_cohort
        if member.present and not member.unable:
            insort(self._candidates, member.as_candidate(name), key=_NAME)

    def _unindex(self, name: str, member: Member) -> None:
        self._count(member, -1)
        if member.present:
            self._demands.pop(name, None)
            _remove(self._candidates, name)

    def _count(self, member: Member, sign: int) -> None:
        self.standings[member.shown_as] += sign
        self.online += sign * member.present
        self.unable += sign * member.unable

    # As a checkpoint's journal stores it

    @property
    def size(self) -> int:
        return len(self.members)

    def rows(self, *, changed_only: bool) -> Iterator[Sequence[Any]]:
        return ((name, astuple(self.members[name])) for name in (self.changed if changed_only else self.members))

    def restore(self, rows: Iterable[Sequence[Any]]) -> None:
        """Add the members that a journal holds. A phone's last row counts."""
        unsaved = self.changed  # a checkpoint of format 1 has no journal, and holds the members itself
        for name, (connection, silent, standing, *rest) in rows:
            self.members[name] = Member(connection, silent, Standing(standing), *rest)
        self.__post_init__()
        self.changed = unsaved


def _remove(candidates: list[Candidate], phone: str) -> None:
    """Remove a phone from a list that is sorted by name, if it is there."""
    place = bisect_left(candidates, phone, key=_NAME)
    if place < len(candidates) and candidates[place].phone == phone:
        del candidates[place]
