"""Score a model on every phone's held-out text. Only a simulation can: it stands outside the protocol."""

import asyncio

from msgspec.structs import astuple, replace

from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.config.settings import SimulationSettings
from fedkeys.coordinator.bounds import Bounds
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.fleet.fleet import Fleet, phone_name
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.workers.jobs import Answer, PersonalJob, Scored, ScoreJob
from fedkeys.device_sim.workers.pools import Pool
from fedkeys.errors import InputError
from fedkeys.models.public_start import starting_weights
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights, load_weights

_JOBS = 12
# A queued job holds its phone's state in memory.
_STATES_AT_ONCE = 32
_PROBE_CHARS = 30_000


class Scorer:
    """Scores models in the workers, and remembers the last one's scores."""

    def __init__(self, pool: Pool, fleet: Fleet, states: PhoneStates, settings: SimulationSettings) -> None:
        self._pool, self._fleet, self._states, self._settings = pool, fleet, states, settings
        self._held_out = [text.held_out for text in fleet.texts]
        self._last_personal: tuple[int, list[Score]] = (-1, [])
        messages = [message for held_out in self._held_out for message in held_out]
        self._probe = messages[:: max(1, sum(map(len, messages)) // _PROBE_CHARS)]
        self._last: tuple[Weights | None, list[Score]] = (None, [])

    async def each_text(self, weights: Weights, *, int8: bool = True) -> list[Score]:
        """Give a score for each text of the fleet."""
        if int8 and self._last[0] is weights:
            return self._last[1]
        size = -(-len(self._held_out) // _JOBS)
        groups = [self._held_out[start : start + size] for start in range(0, len(self._held_out), size)]
        scores = await self._scores(weights, groups, int8)
        self._last = (weights, scores) if int8 else self._last
        return scores

    async def start(self) -> Score | None:
        """Score the model that the run started from, unless there was none, or a resumed run has lost its folder."""
        try:
            file = starting_weights(self._settings.run.init)
            weights = file and load_weights(file, self._settings.network.shapes)
        except InputError:
            return None
        return sum(await self.each_text(weights), Score()) if weights else None

    async def estimate(self, weights: Weights) -> float:
        """Measure the accuracy on one fixed sample, which takes a small part of the time."""
        scores = await self._scores(weights, [[self._probe[0::2]], [self._probe[1::2]]], int8=True)
        return sum(scores, Score()).accuracy or 0

    async def personal(self, state: CoordinatorState) -> list[Score]:
        """Give a score for each phone's own model. There are none unless the algorithm has such models."""
        if self._settings.algorithm.personal_model and self._last_personal[0] != state.rounds:
            self._last_personal = (state.rounds, await self._personal_scores(state))
        return self._last_personal[1]

    async def _personal_scores(self, state: CoordinatorState) -> list[Score]:
        plan, numbers, scores = self._settings.plan, range(self._settings.fleet.devices), list[Score]()
        offer = EncodedModel.of(state.model, state.rounds, Encoding.FP32, state.broadcast, plan.own_network)
        work, unbounded = plan.strategy.local_work(state.rounds), Bounds()
        invite = Invite(0, state.rounds, offer.ref, work, plan.seed, Encoding.FP32, unbounded.norm, unbounded.weight, 0)

        def job(number: int) -> PersonalJob:
            last = state.roster.last_accepted(phone_name(number))
            own = replace(invite, algorithm=self._settings.run.algorithm, last_accepted=last)
            return PersonalJob(*astuple(self._fleet.job(number, own, self._states)))

        for first in numbers[::_STATES_AT_ONCE]:
            jobs = (self._pool.submit(job(number), offer.data) for number in numbers[first : first + _STATES_AT_ONCE])
            scores += _scores_in(await asyncio.gather(*jobs))
        return scores

    async def _scores(self, weights: Weights, groups: list[list[list[bytes]]], int8: bool) -> list[Score]:
        offer = EncodedModel.of(weights, 0, Encoding.FP32, network=self._settings.plan.own_network)
        jobs = (self._pool.submit(ScoreJob(offer.ref, group, int8, self._fleet.code), offer.data) for group in groups)
        return _scores_in(await asyncio.gather(*jobs))


def _scores_in(answers: list[Answer]) -> list[Score]:
    return [score for answer in answers if isinstance(answer, Scored) for score in answer.scores]
