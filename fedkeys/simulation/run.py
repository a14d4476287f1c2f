"""`fedkeys run`: a whole federation in one process, from its settings to its summary."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

import msgspec

from fedkeys.broker.client.size_probe import check_message_size
from fedkeys.broker.protocol.messages import RunState
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.broker.server.launch import allow_connections
from fedkeys.config import Config
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve_simulation, resolve_workers
from fedkeys.config.settings import SimulationSettings
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.corpora.fingerprint import accept_other_text
from fedkeys.deployment.claims import coordinating
from fedkeys.device_sim.fleet.fleet import Fleet, phone_name
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.workers.pools import Pool, open_pool
from fedkeys.errors import RunError
from fedkeys.models.scores import Score
from fedkeys.recording.observer import Observer
from fedkeys.recording.opening import begin_or_resume, open_run
from fedkeys.recording.paths import STATES
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.status import StatusPublisher
from fedkeys.recording.summary import Summary, give_up, summarise
from fedkeys.setup.brokers import any_broker
from fedkeys.setup.fleet import build_fleet, check_fleet, connections_needed
from fedkeys.setup.tasks import alongside
from fedkeys.simulation.events import OfflinePhones, World
from fedkeys.simulation.loop import Simulation
from fedkeys.simulation.scoring import Scorer
from fedkeys.simulation.transport import COORDINATOR, Transport

_SAVE_EVERY_SECONDS = 5.0
_NEAR_TARGET = 0.04
# From here on, a step that goes through every phone takes seconds.
_LARGE_FLEET = 100_000

StopWhen = Callable[[RoundRecord], bool]


async def run_federation(
    config: Config, observer: Observer, parts: Parts, pool: Pool | None = None, stop_when: StopWhen | None = None
) -> Summary:
    """Set up the workers, the phones, a broker and the coordinator, and run the rounds."""
    note = observer.note
    async with AsyncExitStack() as stack:
        folder, given = stack.enter_context(open_run(config, note))
        workers = resolve_workers(given, note, parts)
        pool = pool or await stack.enter_async_context(open_pool(workers.workers, parts.network, parts.phone_algorithm))
        settings, texts = resolve_simulation(given, parts, workers, note)
        fleet, devices = build_fleet(settings.fleet, texts, workers.engine, parts), settings.fleet.devices
        broker = settings.broker
        check_fleet(fleet, devices, settings.plan.wanted(devices), note)
        if broker.broker != "memory":
            allow_connections(connections_needed(fleet, devices))
        dial, url = stack.enter_context(any_broker(broker))
        recorder, world = begin_or_resume(folder, settings, observer)
        if broker.run_id and "://" in broker.broker:  # a random id, or a broker of its own, is shared with nobody
            await stack.enter_async_context(coordinating(dial, broker.run_id))
        if "://" in broker.broker:
            await check_message_size(dial, recorder.coordinator.topics, recorder.coordinator.largest_transfer)
        transport = Transport(dial, f"fedkeys-{secrets.token_hex(4)}")
        stack.callback(transport.close)
        return await _Run(settings, recorder, fleet, transport, pool, stop_when).run(url, world)


class _Run:
    def __init__(
        self,
        settings: SimulationSettings,
        recorder: Recorder,
        fleet: Fleet,
        transport: Transport,
        pool: Pool,
        stop_when: StopWhen | None,
    ) -> None:
        self._settings, self._recorder, self._coordinator = settings, recorder, recorder.coordinator
        self._stop_when, self._told_to_stop = stop_when, False
        self._states = PhoneStates(recorder.folder.path / STATES)
        self._transport, self._scorer = transport, Scorer(pool, fleet, self._states, settings)
        self._simulation = Simulation(self._coordinator, fleet, transport, pool, self._states)
        self._simulation.world.fingerprint = settings.fingerprint
        self._hardware = fleet.hardware
        self._names = [phone_name(number) for number in range(settings.fleet.devices)]
        self._status = StatusPublisher(recorder, lambda: self._simulation.world.now, self._names)

    async def run(self, url: str | None, world: bytes | None) -> Summary:
        recorder, status, links = self._recorder, self._status, self._transport.links
        await self._transport.connect(
            COORDINATOR,
            [self._coordinator.topics.up("+")],
            status.will(),
            on_up=lambda: status.announce(links[COORDINATOR], RunState.RUNNING),
        )
        link = links[COORDINATOR]
        recorder.begin()
        recorder.observer.started(replace(self._settings.stored, run_id=self._coordinator.stamp.run), url)
        try:
            await alongside(self._rounds(world), status.keep_posting(link))
            recorder.check_something_averaged()
            stopped = "target" if self._target_reached() else "rounds"
        except asyncio.CancelledError:
            if not recorder.records:
                raise
            stopped = "interrupted"
            recorder.save_model()
        except RunError as error:
            status.announce(link, RunState.FAILED)
            self._transport.said_goodbye = await link.flushed(2)
            give_up(recorder, error, self._names, self._hardware)
            raise
        scores, whole = await self._scorer.each_text(recorder.model), stopped != "interrupted"
        fp32 = sum(await self._scorer.each_text(recorder.model, int8=False), Score()) if whole else None
        personal = await self._scorer.personal(self._coordinator.state) if whole else []
        start = await self._scorer.start() if whole or self._settings.plan.noise else None
        self._note_if_large("Writing a row of phones.csv for each of {:,} phones.")
        summary = summarise(recorder, stopped, self._names, scores, fp32, self._hardware, personal, start)
        status.finish(link)  # even when interrupted: a resumed run has another broker, so nobody should wait
        self._transport.said_goodbye = await link.flushed(5)
        return summary

    async def _rounds(self, world: bytes | None) -> None:
        if world:
            stored = msgspec.msgpack.decode(world, type=World)
            stored.offline = OfflinePhones(self._recorder.folder.offline_rows())
            if stored.text_crc32 != self._simulation.world.text_crc32:
                await self._accept_other_text(stored)
            await self._simulation.restore(stored)
            self._states.restore(stored.states)
        else:
            self._note_if_large("Working out when each of {:,} phones is online.")
            await self._simulation.populate(self._names)
        save_at = 0.0
        while not self._done():
            await self._record(await self._simulation.next_round(self._settings.plan.timing.pause))
            if time.monotonic() >= save_at or self._done() or self._settings.plan.noise:
                self._save()
                save_at = time.monotonic() + _SAVE_EVERY_SECONDS
        self._recorder.save_model()

    def _note_if_large(self, wait: str) -> None:
        if len(self._names) >= _LARGE_FLEET:
            self._recorder.observer.note(wait.format(len(self._names)))

    def _save(self) -> None:
        world, coordinator = self._simulation.world, self._coordinator
        with self._states.checkpoint(coordinator.state.roster.last_accepted, coordinator.carried_over) as world.states:
            self._recorder.save(msgspec.msgpack.encode(world), world.offline)

    async def _accept_other_text(self, stored: World) -> None:
        """Refuse to resume on other text, unless the same files gave it."""
        recorder = self._recorder
        now, private = self._settings.fingerprint, bool(self._settings.plan.noise)
        recorder.observer.note(accept_other_text(stored.fingerprint, stored.text_crc32, now, private=private))
        if best := recorder.best:  # so that it competes with later rounds on the same text
            score = sum(await self._scorer.each_text(best.weights), Score())
            best.bits_per_char = score.bits_per_char or math.inf

    async def _record(self, closed: ClosedRound) -> None:
        """Record a round, even if the run is interrupted while its model is scored."""
        recorder, totals, record = self._recorder, self._simulation.totals(), None
        try:
            score = await self._score_if_due(closed)
            personal = await self._score_personal() if score else None
            record = closed.record(recorder.wall_seconds, score, totals, personal)
            measures = record.measures = recorder.measures(closed.number)
            self._told_to_stop = bool(self._stop_when and self._stop_when(record))
            if self._told_to_stop and record.accuracy is None:  # a run's last round is always scored
                score, personal = await self._score(closed), await self._score_personal()
                record = closed.record(recorder.wall_seconds, score, totals, personal)
                record.measures = measures
        finally:
            recorder.add(closed, record or closed.record(recorder.wall_seconds, None, totals))

    def _done(self) -> bool:
        return self._coordinator.finished or self._target_reached()

    def _target_reached(self) -> bool:
        target, records = self._settings.run.target_accuracy, self._recorder.records
        return self._told_to_stop or (bool(records) and (records[-1].accuracy or 0) >= (target or math.inf))

    async def _score_if_due(self, closed: ClosedRound) -> Score | None:
        """Score everyone when it is due. That takes seconds, so near a target an estimate says when it is worth it."""
        world, target = self._simulation.world, self._settings.run.target_accuracy
        due, estimate = self._coordinator.finished or closed.number % self._settings.eval_every == 0, None
        near = target and (self._recorder.recent_cohort_accuracy(closed.cohort_accuracy) or 1) >= target - _NEAR_TARGET
        if target and near and (due or closed.number % (1 + closed.number // 30) == 0):
            estimate = await self._scorer.estimate(self._coordinator.state.model)
            due |= estimate + world.probe_error >= target
        score = await self._score(closed) if due else None
        if score and estimate is not None:
            world.probe_error = (score.accuracy or 0) - estimate
        return score

    async def _score(self, closed: ClosedRound) -> Score:
        scores = await self._scorer.each_text(self._coordinator.state.model)
        self._recorder.observer.scored(closed.number, scores)
        return sum(scores, Score())

    async def _score_personal(self) -> Score:
        return sum(await self._scorer.personal(self._coordinator.state), Score())
