"""Score a model on every phone's held-out text. Only a simulation can: it stands outside the protocol."""

import asyncio
import dataclasses
import math

from msgspec.structs import astuple, replace

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.settings import ModelSettings
from fedkeys.coordinator.tasks.interface import Offer
from fedkeys.coordinator.tasks.training import Training
from fedkeys.device_sim.fleet.fleet import Fleet, phone_name
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.workers.jobs import Answer, PersonalJob, Scored, ScoreJob
from fedkeys.device_sim.workers.pools import Pool
from fedkeys.errors import InputError
from fedkeys.models.public_start import starting_weights
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights, filled_from
from fedkeys.recording.measures import Snapshot
from fedkeys.recording.recorder import Recorder
from fedkeys.recording.summary import Measured
from fedkeys.simulation.events import World

_JOBS = 12
_NEAR_TARGET = 0.04
# A queued job holds its phone's state in memory.
_STATES_AT_ONCE = 32
_PROBE_CHARS = 30_000


class Scorer:
    """Scores a run's models in the workers, and remembers the last one's scores."""

    def __init__(
        self, pool: Pool, fleet: Fleet, devices: int, states: PhoneStates, recorder: Recorder, settings: ModelSettings
    ) -> None:
        self._pool, self._fleet, self._devices, self._states = pool, fleet, devices, states
        self._recorder, self._settings, self._state = recorder, settings, recorder.coordinator.state
        training = recorder.settings.plan.task
        assert isinstance(training, Training)
        self._training = training
        self._held_out = [text.held_out for text in fleet.texts]
        self._last_personal: tuple[int, list[Score]] = (-1, [])
        messages = [message for held_out in self._held_out for message in held_out]
        self._probe = messages[:: max(1, sum(map(len, messages)) // _PROBE_CHARS)]
        self._last: tuple[Weights | None, list[Score]] = (None, [])

    async def score_if_due(self, record: RoundRecord, world: World) -> None:
        """Score everyone when it is due. That takes seconds, so near a target an estimate says when it is worth it."""
        recorder, target, number = self._recorder, self._settings.target_accuracy, record.round
        due, estimate = recorder.coordinator.finished or number % (self._settings.eval_every or 1) == 0, None
        near = target and (recorder.recent_cohort_accuracy(record.cohort_accuracy) or 1) >= target - _NEAR_TARGET
        if target and near and (due or number % (1 + number // 30) == 0):
            estimate = await self._estimate(self._state.model)
            due |= estimate + world.probe_error >= target
        if due:
            await self.score(record)
        if due and estimate is not None:
            world.probe_error = (record.accuracy or 0) - estimate
        record.measures = recorder.observer.measures(Snapshot(number, self._state.model, self._settings.network))

    async def score(self, record: RoundRecord) -> None:
        """Put the scores of the newest model, and of the phones' own, into its round's record."""
        scores = await self._each_text(self._state.model)
        shared, personal = sum(scores, Score()), sum(await self._personal(), Score())
        record.accuracy, record.bits_per_char = shared.accuracy, shared.bits_per_char
        record.personal_accuracy, record.personal_bits_per_char = personal.accuracy, personal.bits_per_char

    async def score_best_again(self) -> None:
        """Have the best model so far compete with later ones on the text as it now is."""
        if best := self._recorder.best:
            best.bits_per_char = sum(await self._each_text(best.weights), Score()).bits_per_char or math.inf

    async def at_the_end(self, measured: Measured, *, in_full: bool) -> Measured:
        """Add the scores for the summary. An interrupted run gets only its model's, and its start's."""
        model = self._recorder.model
        measured = dataclasses.replace(measured, scores=await self._each_text(model), start=await self._start())
        if not in_full:
            return measured
        fp32 = sum(await self._each_text(model, int8=False), Score())
        return dataclasses.replace(measured, fp32=fp32, personal=await self._personal())

    async def _each_text(self, weights: Weights, *, int8: bool = True) -> list[Score]:
        """Give a score for each text of the fleet."""
        if int8 and self._last[0] is weights:
            return self._last[1]
        size = -(-len(self._held_out) // _JOBS)
        groups = [self._held_out[start : start + size] for start in range(0, len(self._held_out), size)]
        scores = await self._scores(weights, groups, int8)
        self._last = (weights, scores) if int8 else self._last
        return scores

    async def _start(self) -> Score | None:
        """Score the model that the run started from, unless there was none, or a resumed run has lost its folder."""
        try:
            file = starting_weights(self._settings.init)
            seed = self._recorder.settings.plan.seed
            weights = file and filled_from(file, self._training.first_arrays(seed), warn=lambda _: None)
        except InputError:
            return None
        return sum(await self._each_text(weights), Score()) if weights else None

    async def _estimate(self, weights: Weights) -> float:
        """Measure the accuracy on one fixed sample, which takes a small part of the time."""
        scores = await self._scores(weights, [[self._probe[0::2]], [self._probe[1::2]]], int8=True)
        return sum(scores, Score()).accuracy or 0

    async def _personal(self) -> list[Score]:
        """Give a score for each phone's own model. There are none unless the algorithm has such models."""
        if self._training.algorithm.personal_model and self._last_personal[0] != self._state.rounds:
            self._last_personal = (self._state.rounds, await self._personal_scores())
        return self._last_personal[1]

    async def _personal_scores(self) -> list[Score]:
        settings, state, numbers, scores = self._recorder.settings, self._state, range(self._devices), list[Score]()
        offer = Offer.of(state.model, state.rounds, Encoding.FP32, state.broadcast, self._training.network)
        work, unbounded = self._training.work_in(state.rounds), (limits.REPORT_NORM, limits.REPORT_WEIGHT)
        invite = Invite(0, state.rounds, offer.ref, work, settings.plan.seed, Encoding.FP32, *unbounded, 0)

        def job(number: int) -> PersonalJob:
            last = state.roster.last_accepted(phone_name(number))
            own = replace(invite, algorithm=settings.name, last_accepted=last)
            return PersonalJob(*astuple(self._fleet.job(number, own, self._states)))

        for first in numbers[::_STATES_AT_ONCE]:
            jobs = (self._pool.submit(job(number), offer.data) for number in numbers[first : first + _STATES_AT_ONCE])
            scores += _scores_in(await asyncio.gather(*jobs))
        return scores

    async def _scores(self, weights: Weights, groups: list[list[list[bytes]]], int8: bool) -> list[Score]:
        offer = Offer.of(weights, 0, Encoding.FP32, {}, self._training.network)
        jobs = (self._pool.submit(ScoreJob(offer.ref, group, int8, self._fleet.code), offer.data) for group in groups)
        return _scores_in(await asyncio.gather(*jobs))


def _scores_in(answers: list[Answer]) -> list[Score]:
    return [score for answer in answers if isinstance(answer, Scored) for score in answer.scores]
