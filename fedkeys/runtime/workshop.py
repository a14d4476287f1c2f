"""Keeps the workers busy with the training that a simulation will need, in the order it will need it.

A job's answer depends only on its invitation and its model, so starting it early, or never, changes no result.
"""

import asyncio
from dataclasses import dataclass

from fedkeys.broker.messages import Invite
from fedkeys.device_sim.fleet import Fleet, phone_number
from fedkeys.device_sim.jobs import Answer, Declined, Trained
from fedkeys.device_sim.pool import WorkerPool

# Finished answers wait in memory, so a large cohort isn't all started at once.
_JOBS_AHEAD = 32


@dataclass(frozen=True)
class _Started:
    invite: Invite
    model_data: bytes
    answer: asyncio.Future[Answer]


class Workshop:
    def __init__(self, fleet: Fleet, pool: WorkerPool) -> None:
        self._fleet, self._pool = fleet, pool
        self._expected: dict[str, Invite] = {}
        self._model_data = b""
        self._started: dict[str, _Started] = {}

    def expect(self, invites: dict[str, Invite], model_data: bytes) -> None:
        """The phones that should make the cohort, soonest first. Replaces the last round's."""
        for started in self._started.values():
            started.answer.cancel()
        self._expected, self._model_data, self._started = invites, model_data, {}
        self._start_more()

    async def answer(self, phone: str, invite: Invite, model_data: bytes) -> Trained | Declined:
        """For the invitation and the model that really reached the phone."""
        self._expected.pop(phone, None)
        started = self._started.pop(phone, None)
        if started is None or (started.invite, started.model_data) != (invite, model_data):
            started = self._start(phone, invite, model_data)
        self._start_more()
        answer = await started.answer
        assert isinstance(answer, Trained | Declined)
        return answer

    def _start_more(self) -> None:
        while self._expected and len(self._started) < _JOBS_AHEAD:
            phone = next(iter(self._expected))
            self._started[phone] = self._start(phone, self._expected.pop(phone), self._model_data)

    def _start(self, phone: str, invite: Invite, model_data: bytes) -> _Started:
        return _Started(invite, model_data, self._pool.submit(self._fleet.job(phone_number(phone), invite), model_data))
