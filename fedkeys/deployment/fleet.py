"""`fedkeys spawn`: the driver that lets a fleet's phones come, work and go in wall time."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import filterfalse, islice
from pathlib import Path

from platformdirs import user_cache_path

from fedkeys.broker.client.link import Dial
from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Outcome, Status
from fedkeys.broker.protocol.progress import Standing
from fedkeys.broker.server.launch import allow_connections
from fedkeys.broker.server.mosquitto_config import FLEET_LOGIN
from fedkeys.config import Config
from fedkeys.config.defaults import DEFAULT_RUN_ID
from fedkeys.config.parts import Parts
from fedkeys.config.resolve import resolve_broker, resolve_fleet
from fedkeys.deployment.claims import Choose, Claims
from fedkeys.deployment.phone import LivePhone
from fedkeys.deployment.terms import shortfall
from fedkeys.deployment.watcher import Follower
from fedkeys.device_sim.fleet.fleet import Fleet, is_phone_name, phone_name, phone_number
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.phone.machine import Activity, StartWork
from fedkeys.device_sim.training.engine import usable_engine
from fedkeys.device_sim.workers.jobs import Answer
from fedkeys.device_sim.workers.pools import Pool, open_pool
from fedkeys.errors import InputError, trying_to
from fedkeys.files import locked, replacing
from fedkeys.recording.observer import Observer
from fedkeys.setup.brokers import read_logins, running_broker
from fedkeys.setup.facts import Texts
from fedkeys.setup.fleet import build_fleet, connections_needed
from fedkeys.setup.tasks import alongside

_SHOWN_SECONDS = 2.0
_CONNECTIONS_A_SECOND = 500
_CONFLICT = "Another live fleet already has some of these phones' ids. Stop it, or choose another --shard."


class FleetHost(Follower):
    def __init__(
        self,
        dial_as: Callable[[str], Dial],
        run_id: str,
        observer: Observer,
        fleet: Fleet,
        pool: Pool,
        time_scale: float,
        *,
        spread: bool,
        min_cohort: int,
    ) -> None:
        """`spread` tells that one person's text is on several phones."""
        super().__init__(dial_as(FLEET_LOGIN), run_id, observer)
        self._dial_as, self._fleet, self._pool, self._scale = dial_as, fleet, pool, time_scale
        self._spread, self._min_cohort = spread, min_cohort
        self._online: dict[int, LivePhone] = {}
        self._lately: dict[int, tuple[Standing, float]] = {}
        self._frozen: dict[int, bytes] = {}
        self.averaged = 0

    async def run(self, numbers: list[int]) -> None:
        try:
            await alongside(self.ended(), self._take_part(numbers), self.link.keep_connected())
        finally:
            self.link.close()
            if self.finished.is_set():
                _states_in(self.stamp.instance).delete(list(map(phone_name, numbers)))

    def running(self, status: Status) -> None:
        if status.private:
            self._count_nobody_twice()
        if lacking := shortfall(status, self._min_cohort):
            self.observer.note(f"These phones send nothing: {lacking}.")
        for phone in self._online.values():
            phone.check_in()

    def _count_nobody_twice(self) -> None:
        """Refuse a private run in which a person could have two phones, in this fleet or in another of this user's."""
        if self._spread:
            raise InputError(
                "This run promises differential privacy, and this fleet would spread one person's text over "
                f"several phones. Use --split person, and at most {len(self._fleet.texts)} phones in all."
            )
        checksum = str(self._fleet.text_crc32())
        record = user_cache_path("fedkeys") / "private-runs" / f"text-{self.stamp.instance}"
        with trying_to(f"keep this fleet's checksum in {record}"), locked(record.parent, wait=True):
            if not record.exists():
                with replacing(record, 0o600) as file:
                    file.write_text(checksum)
            if record.read_text() != checksum:
                raise InputError(
                    "This run promises differential privacy, and an earlier fleet joined it with other text, so a "
                    "person could count on two phones. Give this fleet that one's corpus, unchanged."
                )

    async def _take_part(self, numbers: list[int]) -> None:
        await self.started.wait()
        self._began = time.monotonic()
        lives = (self._live(number, index / _CONNECTIONS_A_SECOND) for index, number in enumerate(numbers))
        async with self._pool:  # only now: a waiting fleet needs no workers
            await alongside(self._keep_showing(numbers), *lives)

    @property
    def _clock(self) -> float:
        """The phones' time."""
        return (time.monotonic() - self._began) * self._scale

    async def _live(self, number: int, delay: float) -> None:
        await asyncio.sleep(delay)
        after = 0.0
        while session := self._fleet.availability.next_session(number, max(after, self._clock)):
            await asyncio.sleep((max(session.start, after) - self._clock) / self._scale)
            after = session.end
            with suppress(TimeoutError):
                async with asyncio.timeout(min((session.end - self._clock) / self._scale, 1e9)):
                    seconds_away = await self._session(number)
                    after = self._clock + seconds_away
        await asyncio.sleep(math.inf)

    async def _session(self, number: int) -> float:
        """Returns if the phone drops out, with how long it stays away."""
        dropped_out: asyncio.Queue[float] = asyncio.Queue()

        async def work(start: StartWork) -> Answer:
            seconds = self._fleet.training_seconds(number, start.invite)
            if dropout := self._fleet.dropout(number, start.invite):
                await asyncio.sleep(dropout.share_done * seconds / self._scale)
                self._mark(number, Standing.DROPPED)
                dropped_out.put_nowait(dropout.seconds_away)
                await asyncio.sleep(math.inf)
            # Real training queues for a worker only after its modelled time, so late phones cost little.
            await asyncio.sleep(seconds / self._scale)
            states = _states_in(phone.machine.stamp.instance)
            answer = await self._pool.submit(self._fleet.job(number, start.invite, states), start.model_data)
            return states.take_from(answer, name, start.invite)

        def heard(outcome: Outcome) -> None:
            self.averaged += outcome.refusal is None
            self._mark(number, Standing.LATE if outcome.refusal else Standing.REPORTED)

        name = phone_name(number)
        phone = self._online[number] = LivePhone(name, self.topics.run, self._dial_as(name), work, heard)
        phone.machine.text_size, phone.machine.can_run = self._fleet.text(number).training_chars, self._fleet.can_run
        phone.machine.min_cohort, phone.machine.frozen = self._min_cohort, self._frozen.get(number, b"")
        try:
            return await alongside(dropped_out.get(), phone.stay_online())
        finally:
            self._frozen[number] = self._online.pop(number).machine.frozen

    def _refuse_unknown_code(self) -> None:
        lacks = max((phone.machine.lacks for phone in self._online.values()), default=())
        if lacks:
            raise InputError(
                f"This run needs phones that can run {' and '.join(lacks)}. If you have that code and trust it, give "
                "`spawn` the coordinator's --algorithm, --network or --task."
            )

    def _mark(self, number: int, standing: Standing) -> None:
        self._lately[number] = (standing, time.monotonic() + _SHOWN_SECONDS)

    async def _keep_showing(self, numbers: list[int]) -> None:
        while True:
            self._refuse_unknown_code()
            activities = [self._online[n].machine.activity if n in self._online else Activity.OFFLINE for n in numbers]
            counts = Counter(activities)
            standings = "".join(map(self._standing, numbers, activities))
            self.observer.fleet(standings, {each.replace("_", " "): counts[each] for each in Activity if counts[each]})
            await asyncio.sleep(0.2 + len(numbers) / 10_000)

    def _standing(self, number: int, activity: Activity) -> Standing:
        if activity in (Activity.DOWNLOADING, Activity.TRAINING, Activity.REPORTING):
            return Standing.TRAINING
        standing, until = self._lately.get(number, (Standing.IDLE, 0.0))
        if time.monotonic() < until:
            return standing
        return Standing.OFFLINE if activity is Activity.OFFLINE else Standing.IDLE


@cache
def _states_in(instance: str) -> PhoneStates:
    """Give the phones' states in one run. They lie in the user's cache, where a restarted fleet finds them."""
    return PhoneStates(user_cache_path("fedkeys") / f"states-{instance}")


async def spawn(
    config: Config,
    observer: Observer,
    *,
    shard: tuple[int, int] | None,
    time_scale: float,
    logins_file: Path | None,
    min_cohort: int,
) -> int:
    """Run a fleet until the run has finished, and return how many of its reports were averaged."""
    broker = running_broker(resolve_broker(config))
    logins = read_logins(logins_file) if logins_file else {}
    allowed: Sequence[int] = range(limits.PHONES)
    if logins:
        allowed = sorted(map(phone_number, filter(is_phone_name, logins)))
        if FLEET_LOGIN not in logins or len(allowed) < (config.devices or 1):
            raise InputError(
                f"{logins_file} must hold the login {FLEET_LOGIN!r} and one for each phone. It has {len(allowed)}."
            )

    def dial_as(name: str) -> Dial:
        return replace(broker, login=logins.get(name, broker.login)).dial

    # Whatever the seed, a number stands for one person, or two fleets could give someone two phones.
    texts = Texts(replace(config, devices=None, seed=0)).of_phones()
    devices = config.devices or (len(allowed) if logins else len(texts))
    sizes = [text.training_chars for text in texts]
    settings, workers = resolve_fleet(replace(config, devices=devices), sizes, observer.note)
    fleet = build_fleet(settings, texts, usable_engine(workers.engine, observer.note), Parts())
    allow_connections(connections_needed(fleet, math.ceil(devices / (shard[1] if shard else 1))))
    run_id, pool = config.run_id or DEFAULT_RUN_ID, open_pool(workers.workers)
    claims = Claims(dial_as(FLEET_LOGIN), run_id, "fleet", _CONFLICT, observer.note)
    async with claims.holding(_chooser(allowed, devices, shard)) as numbers:
        observer.note(f"This fleet has {len(numbers)} phones, {phone_name(numbers[0])} to {phone_name(numbers[-1])}.")
        copies = numbers[-1] >= len(texts)
        if copies:
            observer.note(f"The corpus has {len(texts)} people, so phones hold copies of their text.")
        spread = copies or config.split not in (None, "person")
        host = FleetHost(dial_as, run_id, observer, fleet, pool, time_scale, spread=spread, min_cohort=min_cohort)
        await host.run(numbers)
    return host.averaged


def _chooser(allowed: Sequence[int], devices: int, shard: tuple[int, int] | None) -> Choose:
    """Choose the first free numbers, of all that are allowed or of exactly one shard's."""
    if shard:
        index, shards = shard
        if shards > devices:
            raise InputError(f"{devices} phones can't be divided into {shards} shards.")
        allowed = allowed[(index - 1) * devices // shards : index * devices // shards]
        devices = len(allowed)

    def first_free(is_taken: Callable[[int], bool]) -> list[int] | None:
        free = list(islice(filterfalse(is_taken, allowed), devices))
        return free if len(free) == devices else None

    return first_free
