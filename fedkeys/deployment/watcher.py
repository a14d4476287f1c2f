"""Follow a run from outside: is its coordinator there, and has it finished?"""

import asyncio
from collections.abc import Iterable
from contextlib import closing

from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.errors import ProtocolError
from fedkeys.broker.protocol.messages import Message, Progress, RunState, Stamp, Status, unseal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.errors import RunError
from fedkeys.recording.observer import Observer
from fedkeys.setup.tasks import alongside


class Follower:
    """Follows a coordinator once it has seen it running, so an old run's retained messages mean nothing."""

    def __init__(self, dial: Dial, run_id: str, observer: Observer, topics: Iterable[str] = ()) -> None:
        self.topics, self.observer = Topics(run_id), observer
        self.stamp = Stamp(run_id)
        self.started, self.finished = asyncio.Event(), asyncio.Event()
        self._failed = self.paused = False
        topics = [self.topics.status, self.topics.progress, *topics]
        self.link = ReconnectingLink(dial, "follower", topics, self.received, on_up=self._connected, note=observer.note)

    async def ended(self) -> None:
        await self.finished.wait()
        if self._failed:
            raise RunError(f"The coordinator of run {self.topics.run!r} has given up. Its own output says why.")

    def _connected(self) -> None:
        if not self.started.is_set():
            self.observer.note(f"Waiting for the coordinator of run {self.topics.run!r}.")

    def running(self, status: Status) -> None:
        """Hear that the coordinator has started, resumed or reconnected. An InputError refuses its run."""

    def heard(self, message: Message) -> None:
        """Hear anything else from the coordinator that is followed."""

    def received(self, topic: str, payload: bytes) -> None:
        try:
            stamp, message = unseal(payload)
        except ProtocolError as error:
            self.observer.note(f"Ignoring a message on {topic}: {error.reason.replace('_', ' ')}.")
            return
        if stamp.run != self.topics.run or self.stamp.outdates(stamp):
            return
        if isinstance(message, Progress) and message.status and stamp != self.stamp:
            self._follow(stamp, message.status)  # a broker that retains nothing has no other way to tell a late joiner
        self._follow(stamp, message)

    def _follow(self, stamp: Stamp, message: Message) -> None:
        state = message.state if isinstance(message, Status) else None
        if isinstance(message, Status) and state is RunState.RUNNING:
            self.stamp, self.paused = stamp, False
            self.finished.clear()
            self.observer.note(f"The coordinator of run {self.topics.run!r} is there.")
            self.running(message)
            self.started.set()
        elif stamp.instance != self.stamp.instance or not self.started.is_set():
            return
        elif state in (RunState.FINISHED, RunState.FAILED):
            self._failed = state is RunState.FAILED
            self.finished.set()
        elif state is RunState.PAUSED:
            self.paused = True
            self.observer.note("The coordinator has stopped. Waiting for it to resume.")
        else:
            self.heard(message)


class Watcher(Follower):
    """Passes a run's rounds and progress on to an observer, for `fedkeys watch`."""

    _shown_instance, _shown_round = "", 0

    def heard(self, message: Message) -> None:
        if isinstance(message, Progress):
            for record in message.recent:
                if self._shown_instance != self.stamp.instance or record.round > self._shown_round:
                    self._shown_instance, self._shown_round = self.stamp.instance, record.round
                    self.observer.round_closed(record)
            self.observer.progress(message)

    async def watch(self) -> None:
        with closing(self.link):
            await alongside(self.ended(), self.link.keep_connected())
