"""`fedkeys coordinator`: the driver that gives a coordinator the wall clock and a broker."""

import asyncio
import math
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from fedkeys.broker.client.address import DEFAULT_URL
from fedkeys.broker.client.link import Dial
from fedkeys.broker.client.reconnecting import SteadyLink
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.effects import Send
from fedkeys.broker.protocol.envelope import seal
from fedkeys.broker.protocol.messages import RunState
from fedkeys.config import Config
from fedkeys.config.defaults import FOR_COORDINATOR, with_defaults
from fedkeys.config.settings import COORDINATOR_SETTINGS, SETTINGS, settled
from fedkeys.coordinator.machine import Effect
from fedkeys.coordinator.plan import Timing
from fedkeys.deployment.claims import coordinator_claims, the_only_one
from fedkeys.errors import Diverged
from fedkeys.recording.observer import Observer
from fedkeys.recording.opening import open_run
from fedkeys.recording.recorder import Ledger, Summary
from fedkeys.recording.status import Bulletin
from fedkeys.setup.brokers import DEFAULT_RUN_ID, check_broker, running_broker
from fedkeys.setup.coordinator import plan_for
from fedkeys.setup.model import shaped_like_init
from fedkeys.setup.privacy import check_privacy
from fedkeys.setup.tasks import alongside

_DEFAULTS = {"broker": DEFAULT_URL, "run_id": DEFAULT_RUN_ID, **FOR_COORDINATOR}
_RETRY_SECONDS = 2.0
_FAREWELL_SECONDS = 120
_BACKLOG_BYTES = 2 << 20


async def coordinate(config: Config, observer: Observer) -> Summary:
    check_broker(config)
    with open_run(config, observer.note) as (folder, config):
        not_ours: dict[str, Any] = dict.fromkeys(SETTINGS.keys() - set(COORDINATOR_SETTINGS))
        config = replace(with_defaults(shaped_like_init(config), **_DEFAULTS), **not_ours)
        plan = plan_for(config, Timing(settled(config.deadline), settled(config.pause), retry=_RETRY_SECONDS))
        check_privacy(config, plan)
        ledger = Ledger(folder, config, plan, observer, simulated=False)
        broker = running_broker(config)
        observer.started(ledger.config, broker.url)
        return await _Host(ledger, broker.dial).run()


class _Host:
    def __init__(self, ledger: Ledger, dial: Dial) -> None:
        self._ledger, self._coordinator, self._observer = ledger, ledger.coordinator, ledger.observer
        self._topics = topics = self._coordinator.topics
        self._bulletin = Bulletin(ledger, time.monotonic)
        self._claims = coordinator_claims(topics.run)
        self._state = RunState.RUNNING
        self._sent_since_flush = 0
        self._inbox: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(limits.INBOX_MESSAGES)
        self._link = SteadyLink(
            dial,
            f"fedkeys-{secrets.token_hex(4)}-coordinator",
            [topics.up("+"), topics.claims, topics.status],
            self._received,
            will=self._bulletin.will,
            on_up=self._call_the_roll,
            hang_ups_allowed=4,
            on_down=lambda error: self._observer.note(f"{error} Waiting for it."),
        )

    async def run(self) -> Summary:
        try:
            return await alongside(self._conduct(), self._link.keep_connected(), self._claims.defend())
        except asyncio.CancelledError:
            if not self._ledger.records:
                raise
            return self._ledger.summarise("interrupted")
        finally:
            if self._claims.settled and self._state is RunState.RUNNING:
                self._link.abort()  # the will tells everyone that the run is paused
            self._link.close()

    async def _conduct(self) -> Summary:
        await self._claims.settle(self._link, the_only_one)
        self._ledger.begin()
        self._coordinator.state.opens_at = None  # it was a time on the clock of an earlier life
        self._call_the_roll()
        try:
            await alongside(self._rounds(), self._bulletin.keep_posting(self._link))
        except Diverged as error:
            self._ledger.give_up(error)
            self._state = RunState.FAILED
            self._bulletin.announce(self._link, RunState.FAILED)
            await self._link.flushed(5)
            raise
        self._ledger.save_model()
        summary = self._ledger.summarise("target" if self._target_reached() else "rounds")
        self._state = RunState.FINISHED
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await self._say_farewell()
        return summary

    async def _say_farewell(self) -> None:
        """Fleets wait until they hear this, so it outlasts a broker's restart."""
        while await self._link.up.wait():
            self._bulletin.finish(self._link)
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
            idle = coordinator.wake_at == math.inf and coordinator.round is None
            if idle:
                self._observer.note("Waiting for phones to check in. Start some with `fedkeys spawn`.")
            try:
                async with asyncio.timeout(min(coordinator.wake_at - time.monotonic(), 1)):
                    topic, payload = await self._inbox.get()
            except TimeoutError:
                pass
            else:
                self._obey(coordinator.receive(topic, payload, time.monotonic()))
            if self._link.up.is_set() and time.monotonic() >= coordinator.wake_at and not self._target_reached():
                self._obey(coordinator.tick(time.monotonic()))

    def _obey(self, effects: list[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Send):
                payload = seal(self._coordinator.stamp, effect.message)
                self._link.publish(effect.topic, payload)
                self._sent_since_flush += len(payload)
            else:
                self._ledger.enter(effect)
                self._ledger.save()
                self._bulletin.post(self._link)

    def _received(self, topic: str, payload: bytes) -> None:
        if topic == self._topics.claims:
            self._claims.receive(self._link, payload)
        elif not self._claims.settled or self._state is not RunState.RUNNING:
            return
        elif topic == self._topics.status:
            if payload != self._bulletin.status(RunState.RUNNING):  # such as the late will of a dead connection
                self._bulletin.announce(self._link, RunState.RUNNING)
        else:
            # Past the limits, a message is cut short or dropped as a broker would drop it.
            with suppress(asyncio.QueueFull):
                self._inbox.put_nowait((topic, payload[: limits.MESSAGE_BYTES + 1]))

    def _call_the_roll(self) -> None:
        """Wills may have been missed while the link was down. Every phone that is there checks in again."""
        self._claims.repeat(self._link)
        if self._claims.settled and self._state is RunState.RUNNING:
            self._observer.note("Connected to the broker.")
            self._coordinator.call_the_roll(time.monotonic())
            self._bulletin.announce(self._link, RunState.RUNNING)

    def _target_reached(self) -> bool:
        target = self._ledger.config.target_accuracy
        return bool(target and (self._ledger.recent_cohort_accuracy() or 0) >= target)
