"""`fedkeys coordinator`: the driver that gives a coordinator the wall clock and a broker."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace

from fedkeys.broker.client.link import Dial, Send
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import RunState, seal
from fedkeys.config import Config
from fedkeys.config.facts import Facts
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve
from fedkeys.coordinator.outbox import Effect
from fedkeys.deployment.claims import coordinating
from fedkeys.errors import RunError
from fedkeys.recording.health import check_something_averaged
from fedkeys.recording.observer import Observer
from fedkeys.recording.opening import begin_or_resume, open_run
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.status import StatusPublisher
from fedkeys.recording.summary import Summary, give_up, summarise, summary_if_finished
from fedkeys.setup.brokers import running_broker
from fedkeys.setup.facts import shape_of_start
from fedkeys.setup.tasks import alongside

_ENDING_SECONDS = 120
_BACKLOG_BYTES = 2 << 20
# A broker that takes longer to acknowledge has messages queued before its answer.
_CONGESTED_SECONDS = 1.0
_LOOK_SECONDS = 0.5


async def coordinate(config: Config, observer: Observer, parts: Parts | None = None) -> Summary:
    """Run the rounds for whichever phones check in."""
    facts = Facts(parts or Parts(), simulated=False)
    with open_run(config, facts, observer.note) as (folder, given):
        settings = resolve(given, replace(facts, start=shape_of_start(given, facts)))
        recorder = begin_or_resume(folder, settings, observer)
        broker = running_broker(settings.broker)
        observer.started(settings.stored, broker.url)
        coordinator = recorder.coordinator
        async with coordinating(broker.dial, coordinator.topics.run, coordinator.largest_transfer, observer.note):
            return await _Host(recorder, broker.dial).run()


class _Host:
    def __init__(self, recorder: Recorder, dial: Dial) -> None:
        self._recorder, self._coordinator, self._observer = recorder, recorder.coordinator, recorder.observer
        self._topics = self._coordinator.topics
        self._status = StatusPublisher(recorder, time.monotonic)
        self._running = False
        self._sent_since_flush = 0
        self._congested_at = -math.inf
        self._inbox: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(limits.INBOX_MESSAGES)
        self._link = ReconnectingLink(
            dial,
            "coordinator",
            [self._topics.status, self._topics.up("+")],
            self._received,
            will=self._status.will,
            on_up=self._ask_for_check_ins,
            note=self._observer.note,
        )

    async def run(self) -> Summary:
        try:
            return await alongside(self._serve(), self._link.keep_connected())
        except asyncio.CancelledError:
            if not self._recorder.records:
                raise
            return summary_if_finished(self._recorder) or summarise(self._recorder, "interrupted")
        finally:
            if self._running:
                self._link.abort()  # the will tells everyone that the run is paused
            self._link.close()

    async def _serve(self) -> Summary:
        await self._link.up.wait()
        summary = summary_if_finished(self._recorder) or await self._run_to_the_end()
        self._running = False
        with suppress(TimeoutError):
            await asyncio.wait_for(self._announce_the_end(), _ENDING_SECONDS)
        return summary

    async def _run_to_the_end(self) -> Summary:
        self._recorder.begin()
        self._running = True
        self._ask_for_check_ins()
        try:
            await alongside(self._rounds(), self._status.keep_posting(self._link))
            check_something_averaged(self._recorder.records)
        except RunError as error:
            give_up(self._recorder, error)
            self._running = False
            self._status.announce(self._link, RunState.FAILED)
            await self._link.flushed(5)
            raise
        self._recorder.save_model()
        return summarise(self._recorder, "target" if self._target_reached() else "rounds")

    async def _announce_the_end(self) -> None:
        """Fleets wait until they hear this, so it outlasts a broker's restart."""
        while await self._link.up.wait():
            self._status.finish(self._link)
            if await self._link.flushed(10):
                return
            await asyncio.sleep(0.1)

    async def _rounds(self) -> None:
        coordinator = self._coordinator
        while not (coordinator.finished or self._target_reached()):
            if self._sent_since_flush > _BACKLOG_BYTES:  # or a cohort that asks for the model again would fill memory
                self._sent_since_flush = 0
                await self._link.flushed(1)
            await self._link.up.wait()  # a round that opened now could only come out empty
            if coordinator.wake_at == math.inf and coordinator.round is None:
                self._observer.note(self._awaited())
            received = await self._next_message(min(coordinator.wake_at - time.monotonic(), _LOOK_SECONDS))
            self._notice_congestion()
            if received:
                self._obey(coordinator.receive(*received, time.monotonic()))
            if self._link.up.is_set() and time.monotonic() >= coordinator.wake_at and not self._target_reached():
                self._obey(coordinator.tick(time.monotonic()))

    async def _next_message(self, seconds: float) -> tuple[str, bytes] | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self._inbox.get()
        return None

    def _notice_congestion(self) -> None:
        now = time.monotonic()
        if self._link.lag > _CONGESTED_SECONDS and now >= self._congested_at + _LOOK_SECONDS:
            self._congested_at = now
            self._coordinator.congested(now)

    def _awaited(self) -> str:
        needed = " and ".join(self._coordinator.plan.task.needs)
        which = f"that can run {needed}" if needed else "to check in"
        awaited = f"Waiting for phones {which}. Start some with `fedkeys spawn`."
        least = self._coordinator.state.roster.largest_demand
        if least and not self._coordinator.plan.aggregator.masks:
            return f"{awaited} Those that are here insist on masks, which need --secure."
        if least > FEWEST_REPORTS:
            return f"{awaited} Some that are here insist on a round that sums {least} reports."
        return awaited

    def _obey(self, effects: list[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Send):
                payload = seal(self._coordinator.stamp, effect.message)
                self._link.publish(effect.topic, payload)
                self._sent_since_flush += len(payload)
            else:
                self._recorder.add(effect, self._recorder.record_of(effect))
                self._recorder.save()
                self._status.post(self._link)

    def _received(self, topic: str, payload: bytes) -> None:
        if not self._running:
            return
        if topic != self._topics.status:
            # Past the limits, a message is cut short or dropped as a broker would drop it.
            with suppress(asyncio.QueueFull):
                self._inbox.put_nowait((topic, payload[: limits.MESSAGE_BYTES + 1]))
        elif self._link.up.is_set() and payload != self._status.status(RunState.RUNNING):
            self._status.announce(self._link, RunState.RUNNING)  # after the late will of a dead connection

    def _ask_for_check_ins(self) -> None:
        """Wills may have been missed while the link was down. Every phone that is there checks in again."""
        if self._running:
            self._observer.note("Connected to the broker.")
            self._coordinator.ask_for_check_ins(time.monotonic())
            self._status.announce(self._link, RunState.RUNNING)

    def _target_reached(self) -> bool:
        target = self._recorder.settings.stored.target_accuracy
        return bool(target and (self._recorder.recent_cohort_accuracy() or 0) >= target)
