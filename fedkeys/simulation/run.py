"""`fedkeys run`: a whole federation in one process, from its settings to its summary."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import msgspec

from fedkeys.broker.protocol.messages import RunState
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.broker.server.launch import allow_connections
from fedkeys.config import Config
from fedkeys.config.defaults import fold
from fedkeys.config.facts import Facts
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve, workers_for
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.coordinator.state import Checkpoint, DamagedCheckpoint
from fedkeys.corpora.fingerprint import Fingerprint, accept_other_text
from fedkeys.deployment.claims import coordinating
from fedkeys.device_sim.fleet.fleet import Fleet, phone_name
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.training.engine import usable_engine
from fedkeys.device_sim.workers.pools import Pool, open_pool
from fedkeys.errors import RunError
from fedkeys.recording.health import check_something_averaged
from fedkeys.recording.observer import Observer
from fedkeys.recording.opening import begin_or_resume, open_run
from fedkeys.recording.paths import STATES
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.status import StatusPublisher
from fedkeys.recording.summary import Measured, Summary, give_up, summarise, summary_if_finished
from fedkeys.setup.brokers import any_broker
from fedkeys.setup.facts import Texts, shape_of_start
from fedkeys.setup.fleet import build_fleet, check_fleet, connections_needed
from fedkeys.setup.tasks import alongside
from fedkeys.simulation.events import OfflinePhones, World
from fedkeys.simulation.hindsight import carried_over
from fedkeys.simulation.loop import Simulation
from fedkeys.simulation.scoring import Scorer
from fedkeys.simulation.transport import COORDINATOR, FLEET, Transport

_SAVE_EVERY_SECONDS = 5.0
# From here on, a step that goes through every phone takes seconds.
_LARGE_FLEET = 100_000

StopWhen = Callable[[RoundRecord], bool]


async def run_federation(
    config: Config, observer: Observer, parts: Parts, pool: Pool | None = None, stop_when: StopWhen | None = None
) -> Summary:
    """Set up the workers, the phones, a broker and the coordinator, and run the rounds."""
    note, facts = observer.note, Facts(parts)
    async with AsyncExitStack() as stack:
        folder, given = stack.enter_context(open_run(config, facts, note))
        workers = workers_for(fold(given, facts), facts)
        engine = usable_engine(workers.engine, note)
        pool = pool or await stack.enter_async_context(open_pool(workers.workers, parts.network, parts.on_phones))
        start = shape_of_start(given, facts)
        corpus = None if parts.texts else Texts(given)
        texts = corpus.of_phones() if corpus else parts.texts or []
        sizes = [text.training_chars for text in texts]
        settings = resolve(given, replace(facts, text_sizes=sizes, start=start, engine=engine))

        assert settings.fleet
        fleet = build_fleet(settings.fleet, texts, engine, parts)
        devices, broker = settings.fleet.devices, settings.broker
        states = PhoneStates(folder.path / STATES)
        recorder = begin_or_resume(folder, settings, observer, partial(_check_states, states))
        if finished := summary_if_finished(recorder):
            return finished
        check_fleet(fleet, devices, settings.plan.cohort.at_once(), note)

        if broker.broker != "memory":
            allow_connections(connections_needed(fleet, devices))
        dial, url = stack.enter_context(any_broker(broker))
        if "://" in broker.broker:  # a broker of its own is shared with nobody
            coordinator = recorder.coordinator
            await stack.enter_async_context(coordinating(dial, coordinator.topics.run, coordinator.largest_transfer))
        transport = Transport(dial)
        stack.callback(transport.close)
        run = _Run(recorder, fleet, devices, transport, pool, states, stop_when)
        return await run.run(url, corpus.fingerprint() if corpus else None)


def _check_states(states: PhoneStates, checkpoint: Checkpoint) -> None:
    if checkpoint.world and (damaged := states.damaged(msgspec.msgpack.decode(checkpoint.world, type=World).states)):
        raise DamagedCheckpoint(damaged)


class _Run:
    def __init__(
        self,
        recorder: Recorder,
        fleet: Fleet,
        devices: int,
        transport: Transport,
        pool: Pool,
        states: PhoneStates,
        stop_when: StopWhen | None,
    ) -> None:
        self._settings, self._recorder, self._coordinator = recorder.settings, recorder, recorder.coordinator
        self._stop_when, self._told_to_stop = stop_when, False
        self._transport, self._states = transport, states
        self._phones = Measured([phone_name(number) for number in range(devices)], fleet)
        model = self._settings.model
        self._scorer = model and Scorer(pool, fleet, devices, states, recorder, model)
        self._simulation = Simulation(self._coordinator, fleet, transport, pool, states)
        self._status = StatusPublisher(recorder, lambda: self._simulation.world.now, self._phones.names)

    async def run(self, url: str | None, fingerprint: Fingerprint | None) -> Summary:
        recorder, status, links = self._recorder, self._status, self._transport.links
        self._simulation.world.fingerprint = fingerprint
        await self._transport.connect(
            COORDINATOR,
            [self._coordinator.topics.up("+")],
            status.will(),
            on_up=lambda: status.announce(links[COORDINATOR], RunState.RUNNING),
        )
        await self._transport.connect(FLEET, [self._coordinator.topics.model], will=None)
        link = links[COORDINATOR]
        recorder.begin()
        recorder.observer.started(replace(self._settings.stored, run_id=self._coordinator.stamp.run), url)
        try:
            await alongside(self._rounds(), status.keep_posting(link))
            check_something_averaged(recorder.records)
            stopped = "target" if self._target_reached() else "rounds"
        except asyncio.CancelledError:
            if not recorder.records:
                raise
            stopped = "interrupted"
            recorder.save_model()
        except RunError as error:
            status.announce(link, RunState.FAILED)
            self._transport.said_goodbye = await link.flushed(2)
            give_up(recorder, error, self._phones)
            raise
        measured = self._phones
        if self._scorer:
            measured = await self._scorer.at_the_end(measured, in_full=stopped != "interrupted")
        self._note_if_large("Writing a row of phones.csv for each of {:,} phones.")
        summary = summarise(recorder, stopped, measured)
        status.finish(link)  # even when interrupted: a resumed run has another broker, so nobody should wait
        self._transport.said_goodbye = await link.flushed(5)
        return summary

    async def _rounds(self) -> None:
        if self._recorder.world:
            await self._restore(msgspec.msgpack.decode(self._recorder.world, type=World))
        else:
            self._note_if_large("Working out when each of {:,} phones is online.")
            await self._simulation.populate(self._phones.names)
        plan, save_at = self._settings.plan, 0.0
        while not self._done():
            await self._record(await self._simulation.next_round(plan.timing.pause))
            # A resume can catch up with only two noised rounds.
            if time.monotonic() >= save_at or self._done() or plan.aggregator.noise:
                self._save()
                save_at = time.monotonic() + _SAVE_EVERY_SECONDS
        self._recorder.save_model()

    async def _restore(self, stored: World) -> None:
        """Go on from a checkpoint. That is refused on other text, unless the same files gave it."""
        recorder, now = self._recorder, self._simulation.world
        if stored.text_crc32 != now.text_crc32:
            private = bool(self._settings.plan.aggregator.noise)
            note = accept_other_text(stored.fingerprint, stored.text_crc32, now.fingerprint, private=private)
            recorder.observer.note(note)
            if self._scorer:
                await self._scorer.score_best_again()
        stored.offline = OfflinePhones(recorder.folder.offline_rows())
        await self._simulation.restore(stored)
        self._states.restore(stored.states)

    def _note_if_large(self, wait: str) -> None:
        if len(self._phones.names) >= _LARGE_FLEET:
            self._recorder.observer.note(wait.format(len(self._phones.names)))

    def _save(self) -> None:
        world, roster = self._simulation.world, self._coordinator.state.roster
        with self._states.checkpoint(roster.last_accepted, carried_over(self._coordinator)) as world.states:
            self._recorder.save(msgspec.msgpack.encode(world), world.offline)

    async def _record(self, closed: ClosedRound) -> None:
        """Record a round, even if the run is interrupted while its model is scored."""
        record, scorer = self._recorder.record_of(closed, **self._simulation.totals()), self._scorer
        try:
            if scorer:
                await scorer.score_if_due(record, self._simulation.world)
            self._told_to_stop = bool(self._stop_when and self._stop_when(record))
            if scorer and self._told_to_stop and record.accuracy is None:  # a run's last round is always scored
                await scorer.score(record)
        finally:
            record.wall_seconds = self._recorder.wall_seconds
            self._recorder.add(closed, record)

    def _done(self) -> bool:
        return self._coordinator.finished or self._target_reached()

    def _target_reached(self) -> bool:
        target, records = self._settings.stored.target_accuracy, self._recorder.records
        return self._told_to_stop or bool(target and records and (records[-1].accuracy or 0) >= target)
