"""The driver that gives one phone the wall clock and a connection of its own."""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from fedkeys.broker.client.link import Dial, Send, Subscribe, Unsubscribe, Will
from fedkeys.broker.client.reconnecting import ReconnectingLink
from fedkeys.broker.protocol.messages import Outcome, Stamp, seal
from fedkeys.device_sim.phone.download import one_copy
from fedkeys.device_sim.phone.jobs import Declined, Trained
from fedkeys.device_sim.phone.machine import Activity, Effect, Patience, Phone, StartWork, StopWork
from fedkeys.device_sim.workers.jobs import Answer
from fedkeys.setup.tasks import alongside

PATIENCE = Patience(retry=3.0, idle=60.0)


class LivePhone:
    def __init__(
        self,
        name: str,
        run_id: str,
        dial: Dial,
        work: Callable[[StartWork], Awaitable[Answer]],
        on_outcome: Callable[[Outcome], None],
    ) -> None:
        self.machine = Phone(name, Stamp(run_id), patience=PATIENCE)
        self._dial, self._work, self._on_outcome = dial, work, on_outcome
        self._connection = ""
        self._link: ReconnectingLink | None = None
        self._effects: asyncio.Queue[Effect] = asyncio.Queue()
        self._timer: asyncio.TimerHandle | None = None
        self._working: asyncio.Task[None] | None = None

    async def stay_online(self) -> None:
        """Take part until cancelled. Then vanish as a phone does, so that the will fires."""
        machine = self.machine
        self._link = link = ReconnectingLink(
            self._dial,
            machine.name,
            [machine.topics.down(machine.name)],
            self._received,
            will=self._new_will,
            on_up=lambda: self._queue(machine.connected(self._connection, time.monotonic())),
        )
        try:
            await alongside(self._obey(link), link.keep_connected())
        finally:
            link.abort()
            self._stop_working()
            self._queue(machine.go_offline(time.monotonic()))
            self._effects = asyncio.Queue()

    def check_in(self) -> None:
        if self.machine.activity is not Activity.OFFLINE:
            self._queue(self.machine.check_in(time.monotonic()))

    def _new_will(self) -> Will:
        self._connection = secrets.token_hex(4)
        return self.machine.will(self._connection)

    def _received(self, _topic: str, payload: bytes) -> None:
        known = self.machine.outcome
        self._queue(self.machine.receive(payload, time.monotonic()))
        if self.machine.outcome and self.machine.outcome is not known:
            self._on_outcome(self.machine.outcome)

    def _queue(self, effects: list[Effect]) -> None:
        for effect in effects:
            # Work starts and stops at once, so that a stopped job's answer can never reach the next assignment.
            if isinstance(effect, StartWork | StopWork):
                self._stop_working()
                if isinstance(effect, StartWork):
                    work = replace(effect, model_data=one_copy(effect.model_data))
                    self._working = asyncio.create_task(self._train(work))
            else:
                self._effects.put_nowait(effect)
        if self._timer:
            self._timer.cancel()
        if self.machine.wake_at < math.inf:
            self._timer = asyncio.get_running_loop().call_later(self.machine.wake_at - time.monotonic(), self._tick)

    def _tick(self) -> None:
        self._queue(self.machine.tick(time.monotonic(), link_busy=bool(self._link and self._link.busy)))

    async def _obey(self, link: ReconnectingLink) -> None:
        while True:
            match effect := await self._effects.get():
                case Send():
                    link.publish(effect.topic, seal(self.machine.stamp, effect.message))
                case Subscribe():
                    await link.subscribe(effect.topic)
                case Unsubscribe():
                    link.unsubscribe(effect.topic)

    async def _train(self, work: StartWork) -> None:
        assert self._link
        try:
            answer = await self._work(work)
        except Exception as error:
            self._link.give_up(error)
        else:
            assert isinstance(answer, Trained | Declined)
            self._queue(self.machine.worked(answer, time.monotonic()))

    def _stop_working(self) -> None:
        if self._working:
            self._working.cancel()
