"""`fedkeys type --broker`: the person at the keyboard as one of the phones."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress

from fedkeys.broker.client.mqtt import MqttBroker
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.limits import TRANSFER_BYTES, TRANSFER_CHUNKS
from fedkeys.broker.protocol.messages import Chunk, Fetch, Message, ModelRef, Outcome, Progress, RunState, Status, seal
from fedkeys.broker.protocol.progress import Standing
from fedkeys.broker.protocol.topics import Topics
from fedkeys.broker.protocol.transfers import Assembly
from fedkeys.corpora.text import PhoneText
from fedkeys.deployment.phone import LivePhone
from fedkeys.deployment.terms import disclosure, shortfall
from fedkeys.deployment.watcher import Follower
from fedkeys.device_sim.phone.download import decode_model
from fedkeys.device_sim.phone.jobs import Declined, Trained, TrainJob
from fedkeys.device_sim.phone.machine import Activity, StartWork
from fedkeys.device_sim.training.own_code import OwnCode
from fedkeys.device_sim.workers.jobs import Answer
from fedkeys.device_sim.workers.process_pool import WorkerPool
from fedkeys.models.languages import LANGUAGES
from fedkeys.models.weights import Weights
from fedkeys.recording.observer import Observer
from fedkeys.setup.tasks import alongside

_FETCH_SECONDS = 1.0
_AT_WORK = {
    Activity.DOWNLOADING: "invited, and fetching the model",
    Activity.TRAINING: "invited, and training",
    Activity.REPORTING: "reporting, and waiting to hear that it counted",
}


class OwnPhone(Follower):
    """Takes each new model. It checks in only to contribute, and only while it has lines that weren't averaged."""

    def __init__(
        self,
        broker: MqttBroker,
        run_id: str,
        name: str,
        observer: Observer,
        on_model: Callable[[Weights], None],
        on_new_terms: Callable[[int], None],
        min_cohort: int,
        code: OwnCode,
    ) -> None:
        """`on_new_terms` hears that `disclosure` has changed, and how many waiting lines were withdrawn for that."""
        self._name = name
        topics = Topics(run_id)
        super().__init__(broker.dial, run_id, observer, [topics.model, topics.down(self._name)])
        self._phone = LivePhone(self._name, run_id, broker.dial, self._train, self._settled)
        self._phone.machine.once, self._phone.machine.can_run = True, tuple(code.names)
        self._code = code
        self._states: dict[int | None, bytes] = {}
        """The algorithm's, by the assignment that made them."""
        self._broker, self._on_model, self._on_new_terms, self._min_cohort = broker, on_model, on_new_terms, min_cohort
        self._status, self._instance = Status(RunState.PAUSED), ""
        self._progress: Progress | None = None
        self._refusal: Refusal | None = None
        self.disclosure: dict[str, str] = {}
        self._offered: ModelRef | None = None
        self._chunks: dict[int, Chunk] = {}
        self._fetch_at = 0.0
        self._pool: WorkerPool | None = None
        self._lines: list[bytes] = []
        self._reported = (0, 0)  # how many lines, in which round
        self._has_lines, self._all_averaged = asyncio.Event(), asyncio.Event()
        self.model: ModelRef | None = None
        self.averaged_in: int | None = None

    @property
    def lines_waiting(self) -> int:
        return len(self._lines)

    @property
    def language(self) -> str:
        """The run's, if there is a dictionary for it."""
        return self._status.language if self._status.language in LANGUAGES else "none"

    @property
    def masked(self) -> bool:
        """Whether reports are sure to be masked."""
        return bool(self._phone.machine.min_cohort)

    @property
    def hindrance(self) -> str | None:
        """What keeps any line from being sent to this run, as things stand."""
        machine = self._phone.machine
        if self.finished.is_set():
            return "the run is over"
        if self._progress and self._progress.clock is not None:
            return "a simulated run invites only its own phones; use `fedkeys coordinator`"
        if not self.link.up.is_set():
            return "the broker is out of reach"
        if self.paused:
            return "the coordinator has stopped"
        if machine.lacks:
            return f"this run needs phones that can run {' and '.join(machine.lacks)}"
        return shortfall(self._status, self._min_cohort)

    @property
    def awaited(self) -> str:
        """What the waiting lines are waiting for, if there is no `hindrance`."""
        machine, counts = self._phone.machine, self._progress.counts if self._progress else {}
        if machine.invite:
            return _AT_WORK[machine.activity]
        online = max(1, sum(counts.values()) - counts.get(Standing.OFFLINE, 0))
        if online < machine.min_cohort:
            return f"masks need {machine.min_cohort} phones online, and there {'is' if online == 1 else 'are'} {online}"
        if self._refusal:
            return f"the last try didn't count ({self._refusal.replace('_', ' ')}); waiting for another invitation"
        limit = ", which a private run gives each phone only so often" if self._status.private else ""
        return f"waiting for an invitation{limit}"

    async def run(self, *, contribute: bool) -> None:
        with closing(self.link):
            await alongside(self.link.keep_connected(), *([self._contribute()] if contribute else []))

    def offer(self, lines: list[str]) -> None:
        self._lines += [line.encode() for line in lines]
        if self._lines:
            self._phone.machine.text_size = sum(map(len, self._lines))
            self._all_averaged.clear()
            self._has_lines.set()

    def withdraw(self) -> None:
        """Stop contributing. Whatever wasn't sent yet stays here, and the algorithm's state forgets what was."""
        self._lines.clear()
        self._states = {}
        self._rest()

    def _rest(self) -> None:
        self._has_lines.clear()
        self._all_averaged.set()

    def running(self, status: Status) -> None:
        self._status, self._refusal = status, None
        if self._instance != self.stamp.instance:
            self._instance, self._progress, self.averaged_in = self.stamp.instance, None, None
        # Once its owner has been told of masks, the phone holds the coordinator to them.
        self._phone.machine.min_cohort = max(self._min_cohort, FEWEST_REPORTS if status.masked else 0)
        told = disclosure(status, self._min_cohort, run_id=self.topics.run, broker=self._broker, name=self._name)
        if told != self.disclosure:  # lines go only on the terms under which they were typed
            self.disclosure, waiting = told, self.lines_waiting
            self.withdraw()
            self._on_new_terms(waiting)
        self._phone.check_in()

    def heard(self, message: Message) -> None:
        if isinstance(message, Chunk) and message.index < TRANSFER_CHUNKS:
            self._chunks[message.index] = message
        elif isinstance(message, Progress):
            if message.model != self._offered:
                self._fetch_at = min(self._fetch_at, time.monotonic() + _FETCH_SECONDS)
            self._offered, self._progress = message.model, message
        if self._offered and self._offered != self.model:
            self._take(self._offered)

    def _take(self, offered: ModelRef) -> None:
        network = self._code.network_for(offered.network)
        if offered.network != self._code.network:
            advice = "If you have that code and trust it, give" if offered.network else "Leave out"
            self.observer.note(f"This run's network is {offered.network or 'lstm'!r}. {advice} --network.")
            return
        if offered.transfer.size > TRANSFER_BYTES:
            return
        assembly, machine = Assembly(offered.transfer), self._phone.machine
        assembly.begin_with(machine.frozen)
        wanted = assembly.missing
        missing = [index for index in wanted if index not in self._chunks or self._chunks[index].of != offered.version]
        if missing:
            if time.monotonic() >= self._fetch_at:  # most models come with their round's broadcast
                self._fetch_at = time.monotonic() + _FETCH_SECONDS
                self.link.publish(self.topics.up(self._name), seal(self.stamp, Fetch(offered.version, missing)))
            return
        chunks, self._chunks = self._chunks, {}
        with suppress(ProtocolError):
            data = b"".join(filter(None, [assembly.add(chunks[index]) for index in wanted]))
            self._on_model(decode_model(offered, data, network.shapes if network else None))
            machine.frozen = data[: offered.transfer.frozen_size]
            self.model, self._fetch_at = offered, time.monotonic() + _FETCH_SECONDS

    async def _contribute(self) -> None:
        async with WorkerPool(1) as self._pool:
            while await self._has_lines.wait():
                await alongside(self._all_averaged.wait(), self._phone.stay_online())

    async def _train(self, work: StartWork) -> Answer:
        assert self._pool
        if self._phone.machine.stamp != self.stamp:  # a coordinator whose terms haven't come yet
            return Declined(Refusal.STALE)
        self._reported = (len(self._lines), work.invite.round)
        last = work.invite.last_accepted
        states = self._states = {last: self._states.get(last, b"")}
        job = TrainJob(self._name, work.invite, PhoneText(list(self._lines), []), code=self._code, state=states[last])
        answer = await self._pool.submit(job, work.model_data)
        if isinstance(answer, Trained):
            states[work.invite.assignment] = answer.state
        return answer

    def _settled(self, outcome: Outcome) -> None:
        self._refusal = outcome.refusal
        if outcome.refusal is None:
            count, self.averaged_in = self._reported
            del self._lines[:count]
            if self._lines:
                self._phone.check_in()
            else:
                self._rest()
