"""`fedkeys run`: a whole federation in one process, from its settings to its summary."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from fedkeys.broker.protocol.messages import RunState
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.broker.server.launch import allow_connections
from fedkeys.config import Config
from fedkeys.config.defaults import with_defaults
from fedkeys.config.settings import settled
from fedkeys.coordinator.plan import Timing
from fedkeys.deployment.claims import coordinating
from fedkeys.device_sim.data.text import PhoneText
from fedkeys.device_sim.fleet.availability import Availability
from fedkeys.device_sim.fleet.fleet import Fleet, phone_name
from fedkeys.device_sim.fleet.hardware import Hardware
from fedkeys.device_sim.training.model_spec import Blueprint
from fedkeys.device_sim.workers.pools import Pool, open_pool
from fedkeys.errors import RunError
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights
from fedkeys.recording.observer import Observer
from fedkeys.recording.opening import open_run
from fedkeys.recording.recorder import Ledger, Summary
from fedkeys.recording.status import Bulletin
from fedkeys.setup import coordinator as wiring
from fedkeys.setup.brokers import any_broker, check_broker
from fedkeys.setup.engines import with_kernel
from fedkeys.setup.fleet import check_fleet, connections_needed, fleet_for, suited_defaults, usual_availability
from fedkeys.setup.model import lstm_for
from fedkeys.setup.privacy import check_privacy
from fedkeys.setup.replacing import suited_to_parts, without_unused
from fedkeys.setup.tasks import alongside
from fedkeys.simulation.events import World
from fedkeys.simulation.loop import Simulation
from fedkeys.simulation.scoring import Scorer
from fedkeys.simulation.transport import COORDINATOR, Courier

_SAVE_EVERY_SECONDS = 5.0
_NEAR_TARGET = 0.04


class Phones(NamedTuple):
    """What a script puts in place of the fleet's own."""

    texts: list[PhoneText] | None = None
    availability: Availability | None = None
    hardware: Callable[[int], Hardware] | None = None
    network: Blueprint | None = None

    @property
    def replaced(self) -> list[str]:
        return [name for name, part in self._asdict().items() if part]


async def run_federation(
    config: Config,
    observer: Observer,
    phones: Phones | None = None,
    pool: Pool | None = None,
    stop_when: Callable[[RoundRecord], bool] | None = None,
    **parts: Any,
) -> Summary:
    check_broker(config)
    phones = phones or Phones()
    async with AsyncExitStack() as stack:
        folder, given = stack.enter_context(open_run(config, observer.note))
        replaced = [*parts, *phones.replaced]
        given = suited_to_parts(given, replaced)
        usual = with_kernel(with_defaults(given), observer.note)
        # Workers first: they start up while this process reads the corpus.
        pool = pool or await stack.enter_async_context(open_pool(settled(usual.workers), phones.network))
        texts = phones.texts or wiring.texts_for(usual)
        config = with_defaults(replace(given, kernel=usual.kernel), **suited_defaults(usual, texts, observer.note))
        devices, blueprint = settled(config.devices), phones.network or lstm_for(config)
        config = replace(
            config,
            availability=config.availability
            or (None if phones.availability else usual_availability(devices, observer.note)),
            deadline=config.deadline or wiring.usual_deadline(config, texts, blueprint.shapes),
        )
        plan = wiring.plan_for(config, Timing(settled(config.deadline), settled(config.pause)), devices, **parts)
        fleet = fleet_for(config, texts, phones.availability, phones.hardware)
        check_privacy(config, plan, parts, len(texts))
        check_fleet(config, plan, fleet, observer.note)
        if config.broker != "memory":
            allow_connections(connections_needed(fleet, devices))
        dial, url = stack.enter_context(any_broker(config))
        config = without_unused(config, replaced)
        ledger = Ledger(folder, config, plan, observer, simulated=True, blueprint=blueprint, replaced=replaced)
        if config.run_id and "://" in str(config.broker):  # a random id, or a broker of its own, is shared with nobody
            await stack.enter_async_context(coordinating(dial, config.run_id))
        courier = Courier(dial, f"fedkeys-{secrets.token_hex(4)}")
        stack.callback(courier.close)
        return await _Run(ledger, fleet, courier, pool, stop_when or (lambda _: False)).run(url)


class _Run:
    def __init__(
        self, ledger: Ledger, fleet: Fleet, courier: Courier, pool: Pool, stop_when: Callable[[RoundRecord], bool]
    ) -> None:
        self._stop_when, self._told_to_stop = stop_when, False
        self._ledger, self._courier, self._scorer = ledger, courier, Scorer(pool, fleet.texts)
        self._scores: tuple[Weights | None, list[Score]] = (None, [])
        self._config, self._coordinator = ledger.config, ledger.coordinator
        self._simulation = Simulation(self._coordinator, fleet, courier, pool)
        self._names = [phone_name(number) for number in range(settled(self._config.devices))]
        self._bulletin = Bulletin(ledger, lambda: self._simulation.world.now, self._names)

    async def run(self, url: str | None) -> Summary:
        ledger, bulletin, links = self._ledger, self._bulletin, self._courier.links
        await self._courier.connect(
            COORDINATOR,
            [self._coordinator.topics.up("+")],
            bulletin.will(),
            on_up=lambda: bulletin.announce(links[COORDINATOR], RunState.RUNNING),
        )
        link = links[COORDINATOR]
        ledger.begin()
        ledger.observer.started(replace(self._config, run_id=self._coordinator.stamp.run), url)
        try:
            await alongside(self._rounds(), bulletin.keep_posting(link))
            stopped = "target" if self._target_reached() else "rounds"
        except asyncio.CancelledError:
            if not ledger.records:
                raise
            stopped = "interrupted"
            ledger.save_model()
        except RunError as error:
            bulletin.announce(link, RunState.FAILED)
            self._courier.said_goodbye = await link.flushed(2)
            ledger.give_up(error)
            raise
        summary = await self._summarise(stopped)
        bulletin.finish(link)  # even when interrupted: a resumed run has another broker, so nobody should wait
        self._courier.said_goodbye = await link.flushed(2)
        return summary

    async def _rounds(self) -> None:
        ledger, simulation = self._ledger, self._simulation
        if ledger.world:
            await simulation.restore(msgspec.msgpack.decode(ledger.world, type=World))
        else:
            simulation.populate(settled(self._config.devices))
        save_at = 0.0
        while not self._done():
            record = await simulation.next_round()
            try:
                await self._score_if_due(record)
                record.wall_seconds = ledger.wall_seconds
                self._told_to_stop = bool(self._stop_when(record))
                if self._told_to_stop and record.accuracy is None:
                    await self._score(record)
            finally:
                ledger.enter(record)
            if time.monotonic() >= save_at or self._done() or self._config.is_private:
                ledger.save(msgspec.msgpack.encode(simulation.world))
                save_at = time.monotonic() + _SAVE_EVERY_SECONDS
        ledger.save_model()

    def _done(self) -> bool:
        return self._coordinator.finished or self._target_reached()

    def _target_reached(self) -> bool:
        target, records = self._config.target_accuracy, self._ledger.records
        return self._told_to_stop or (bool(records) and (records[-1].accuracy or 0) >= (target or math.inf))

    async def _score_if_due(self, record: RoundRecord) -> None:
        """Scoring everyone takes seconds, so on the way to a target a quick estimate says when it is worth it."""
        model, world, target = self._coordinator.state.model, self._simulation.world, self._config.target_accuracy
        due = self._coordinator.finished or record.round % settled(self._config.eval_every) == 0
        near = target and (self._ledger.recent_cohort_accuracy(record) or 1) >= target - _NEAR_TARGET
        estimate = None
        if target and near and (due or record.round % (1 + record.round // 30) == 0):
            estimate = await self._scorer.estimate(model)
            due |= estimate + world.probe_error >= target
        if due:
            await self._score(record)
            if estimate is not None:
                world.probe_error = (record.accuracy or 0) - estimate

    async def _score(self, record: RoundRecord) -> None:
        model = self._coordinator.state.model
        self._scores = (model, await self._scorer.each_text(model))
        total = sum(self._scores[1], Score())
        record.accuracy, record.bits_per_char = total.accuracy, total.bits_per_char
        self._ledger.observer.scored(record, self._scores[1])

    async def _summarise(self, stopped: str) -> Summary:
        model, (scored, scores) = self._ledger.model, self._scores
        if scored is not model:
            scores = await self._scorer.each_text(model)
        fp32 = None if stopped == "interrupted" else sum(await self._scorer.each_text(model, int8=False), Score())
        return self._ledger.summarise(stopped, self._names, scores, fp32)
