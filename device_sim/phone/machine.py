"""The phone, as a state machine without I/O.

    OFFLINE -> CHECKING_IN -> IDLE -> DOWNLOADING -> TRAINING -> REPORTING -> IDLE

Invariants:
- A phone works on one assignment at most, and never on the same one twice.
- An outcome, a newer invitation or a new life of the coordinator ends the assignment, at any stage.
- Whatever it waits for, it asks for again after a silence, so no lost message leaves it stuck. Each silence must be
  longer than the last, and a link that is still carrying something isn't silent.
- It never holds text: `StartWork` tells its driver to train.
"""

import math
from dataclasses import dataclass
from enum import StrEnum

import msgspec

from fedkeys.broker.client.link import Send, Subscribe, Unsubscribe, Will
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol import messages
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Stamp, seal, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.broker.protocol.transfers import Assembly, cut
from fedkeys.device_sim.phone.download import announced_shapes, one_copy
from fedkeys.device_sim.phone.jobs import Declined, Trained
from fedkeys.device_sim.phone.masking import Masker

_MOST_DOUBLINGS = 2


class Activity(StrEnum):
    OFFLINE = "offline"
    CHECKING_IN = "checking_in"
    IDLE = "idle"
    DOWNLOADING = "downloading"
    TRAINING = "training"
    REPORTING = "reporting"


@dataclass(frozen=True)
class StartWork:
    invite: messages.Invite
    model_data: bytes


@dataclass(frozen=True)
class StopWork:
    pass


Effect = Send | Subscribe | Unsubscribe | StartWork | StopWork


class Patience(msgspec.Struct, frozen=True):
    """Seconds of silence before asking again. The defaults suit a driver that loses no message."""

    retry: float = math.inf
    idle: float = math.inf


class Phone(msgspec.Struct, dict=True):
    name: str
    stamp: Stamp
    text_size: int = 0
    once: bool = False
    patience: Patience = Patience()
    activity: Activity = Activity.OFFLINE
    connection: str = ""
    wake_at: float = math.inf
    newest_assignment: int = 0
    invite: messages.Invite | None = None
    download: Assembly | None = None
    masker: Masker | None = None
    result: Trained | Declined | None = None
    outcome: messages.Outcome | None = None
    """How its last assignment ended."""
    repeats: int = 0
    """How often it has asked again since anything came of asking."""
    can_run: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    """What the coordinator last said that it needs besides."""
    min_cohort: int = 0
    """Unless 0, its owner insists on masks, and on a sum of at least this many reports."""

    def __post_init__(self) -> None:
        self.frozen = b""
        """The frozen tensors that it last downloaded. Its driver keeps them between sessions."""

    @property
    def topics(self) -> Topics:
        return Topics(self.stamp.run)

    def will(self, connection: str) -> Will:
        return Will(self.topics.up(self.name), seal(Stamp(self.stamp.run), messages.Gone(connection)))

    def connected(self, connection: str, now: float) -> list[Effect]:
        """Check in on a new connection. A mere reconnection keeps the assignment."""
        self.connection = connection
        return self.check_in(now)

    def check_in(self, now: float) -> list[Effect]:
        if self.invite is None:
            self._enter(Activity.CHECKING_IN, now)
        # Only the nearest power of two: selection needs no more, and a length says something about a person.
        size = 2 ** round(math.log2(self.text_size)) if self.text_size else 0
        assignment = self.invite.assignment if self.invite else None
        message = messages.CheckIn(self.connection, assignment, size, self.once, self.can_run, self.min_cohort)
        return [self._say(message)]

    def go_offline(self, now: float) -> list[Effect]:
        effects = self._abandon(now)
        self._enter(Activity.OFFLINE, now)
        return effects

    def receive(self, payload: bytes, now: float) -> list[Effect]:
        try:
            stamp, message = unseal(payload)
        except ProtocolError:
            return []
        if self.activity is Activity.OFFLINE or stamp.run != self.stamp.run or self.stamp.outdates(stamp):
            return []
        effects: list[Effect] = []
        if stamp != self.stamp:
            if not isinstance(message, messages.Welcome | messages.Invite):
                return []
            effects += self._abandon(now)
            self.stamp, self.newest_assignment, self.outcome = stamp, 0, None
        try:
            return effects + self._obey(message, now)
        except ProtocolError as error:
            return effects + self._finish_with(Declined(error.reason), now)

    def worked(self, result: Trained | Declined, now: float) -> list[Effect]:
        """Take the result of training, and report it as soon as any masks are there."""
        if self.activity is not Activity.TRAINING:
            return []
        if self.masker and isinstance(result, Trained):
            self.masker.unmasked = result
            self._enter(Activity.REPORTING, now)
            return self._report_if_masked(self.masker, now)
        return self._finish_with(result, now)

    def tick(self, now: float, *, link_busy: bool = False) -> list[Effect]:
        """Ask again for what is overdue, unless it or the answer may still be on the link."""
        if now < self.wake_at:
            return []
        if link_busy:
            self.wake_at = now + self.patience.retry
            # Asking for no chunks tells the coordinator that the download is going on.
            return [self._say(messages.Fetch(self.invite.model.version, []))] if self.invite and self.download else []
        repeats = 0 if self.activity is Activity.IDLE else self.repeats + 1
        if self.invite is None:
            effects = self.check_in(now)
        elif self.download:
            effects = [self._say(messages.Fetch(self.invite.model.version, self.download.missing))]
        else:
            effects = self._announce_result()
        self.repeats, self.wake_at = repeats, now + self.patience.retry * 2 ** min(repeats, _MOST_DOUBLINGS)
        return effects

    def _obey(self, message: messages.Message, now: float) -> list[Effect]:
        current = self.invite.assignment if self.invite else None
        match message:
            case messages.Welcome():
                self.lacks = message.lacks
                if self.activity is Activity.CHECKING_IN:
                    self._enter(Activity.IDLE, now)
            case messages.Invite() if message.assignment > self.newest_assignment:
                return self._accept(message, now)
            case messages.Invite() if message.assignment == current and self.masker:
                return [self._say(self.masker.keys(message.assignment))]
            case messages.Neighbours() | messages.Shares() | messages.Survivors() if (
                message.assignment == current and self.masker
            ):
                answer = self.masker.answer(message)
                return [self._say(answer)] if answer else self._report_if_masked(self.masker, now)
            case messages.Chunk() if self.invite and self.download and message.of == self.invite.model.version:
                self._enter(Activity.DOWNLOADING, now)
                if (model_data := self.download.add(message)) is not None:
                    self.download, self.frozen = None, one_copy(model_data[: self.invite.model.transfer.frozen_size])
                    self._enter(Activity.TRAINING, now)
                    return [Unsubscribe(self.topics.model), StartWork(self.invite, model_data)]
            case messages.Grant() if message.assignment == current and isinstance(self.result, Trained):
                self._enter(Activity.REPORTING, now)
                return [self._say(chunk) for chunk in cut(self.result.change, message.assignment, message.chunks)]
            case messages.Outcome() if message.assignment == current:
                self.outcome = message
                return self._abandon(now)
            case messages.Outcome() if message.assignment > self.newest_assignment:
                # The invitation never came, so the coordinator now takes this phone for absent.
                self.newest_assignment = message.assignment
                return self._abandon(now) + self.check_in(now)
        return []

    def _accept(self, invite: messages.Invite, now: float) -> list[Effect]:
        effects = self._abandon(now)
        self.invite, self.newest_assignment, self.outcome = invite, invite.assignment, None
        try:
            announced_shapes(invite.model)
        except ProtocolError as error:
            return effects + self._finish_with(Declined(error.reason), now)
        if self.min_cohort > (max(invite.min_cohort, FEWEST_REPORTS) if invite.scale else 0):
            # A new kind of refusal would be unreadable to older coordinators and watchers.
            return effects + self._finish_with(Declined(Refusal.WRONG_TYPE), now)
        self.download = Assembly(invite.model.transfer)
        fetch = messages.Fetch(invite.model.version, frozen=not self.download.begin_with(self.frozen))
        self._enter(Activity.DOWNLOADING, now)
        if invite.scale:
            self.masker = Masker(invite.scale, min_cohort=self.min_cohort)
            effects.append(self._say(self.masker.keys(invite.assignment)))
        return [*effects, Subscribe(self.topics.model), self._say(fetch)]

    def _report_if_masked(self, masker: Masker, now: float) -> list[Effect]:
        masked = masker.take_masked()
        return self._finish_with(masked, now) if masked else []

    def _finish_with(self, result: Trained | Declined, now: float) -> list[Effect]:
        effects = self._break_off() if isinstance(result, Declined) else []
        self.result = result
        self._enter(Activity.REPORTING, now)
        return effects + self._announce_result()

    def _announce_result(self) -> list[Effect]:
        match self.result:
            case Trained(report=report):
                return [self._say(report)]
            case Declined(reason=reason):
                return [self._say(messages.Decline(self.newest_assignment, reason))]
        # Its masks are still to come, unless the round has ended, and then this gets it the outcome.
        return [self._say(self.masker.keys(self.newest_assignment))] if self.masker else []

    def _abandon(self, now: float) -> list[Effect]:
        effects = self._break_off()
        self.invite = self.masker = self.result = None
        self._enter(Activity.IDLE, now)
        return effects

    def _break_off(self) -> list[Effect]:
        """Ends the download or the training, if one is going on."""
        if self.download:
            self.download = None
            return [Unsubscribe(self.topics.model)]
        return [StopWork()] if self.activity is Activity.TRAINING else []

    def _enter(self, activity: Activity, now: float) -> None:
        waits = {Activity.OFFLINE: math.inf, Activity.TRAINING: math.inf, Activity.IDLE: self.patience.idle}
        self.activity, self.wake_at = activity, now + waits.get(activity, self.patience.retry)
        self.repeats = 0

    def _say(self, message: messages.Message) -> Send:
        return Send(self.topics.up(self.name), message)
