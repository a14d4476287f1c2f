"""Keeps the workers busy with the training that a simulation will need, in the order it will need it.

A job's answer depends only on its invitation, which names its model and the phone's state. So starting it early, or
never, changes no result.
"""

import asyncio
from collections.abc import Collection

from fedkeys.device_sim.fleet.fleet import Fleet, phone_number
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.phone.machine import StartWork
from fedkeys.device_sim.workers.jobs import Answer, Declined, Trained
from fedkeys.device_sim.workers.pools import Pool

# Finished answers wait in memory, so a large cohort isn't all started at once.
_JOBS_AHEAD = 32


class Prefetcher:
    def __init__(self, fleet: Fleet, pool: Pool, states: PhoneStates) -> None:
        self._fleet, self._pool, self._states = fleet, pool, states
        self._expected: dict[str, StartWork] = {}
        self._started: dict[str, tuple[StartWork, asyncio.Future[Answer]]] = {}

    def expect(self, soonest_first: dict[str, StartWork], chars: dict[str, int]) -> None:
        """Start work early. The few jobs that would keep one worker busy long after the others go first."""
        long = sum(chars[phone] for phone in soonest_first) / 5
        for phone in sorted(soonest_first, key=lambda phone: -chars[phone] if chars[phone] > long else 0):
            self._expected[phone] = soonest_first[phone]
        self._start_more()

    def keep_only(self, phones: Collection[str]) -> None:
        self._expected = {phone: work for phone, work in self._expected.items() if phone in phones}
        for phone in self._started.keys() - phones:
            self._started.pop(phone)[1].cancel()

    async def answer(self, phone: str, work: StartWork) -> Trained | Declined:
        """Wait for the result of the invitation and the model that really reached the phone."""
        self._expected.pop(phone, None)
        started, future = self._started.pop(phone, (None, None))
        if future is None or started != work:
            future = self._start(phone, work)
        self._start_more()
        return self._states.take_from(await future, phone, work.invite)

    def _start_more(self) -> None:
        while self._expected and len(self._started) < _JOBS_AHEAD:
            phone = next(iter(self._expected))
            work = self._expected.pop(phone)
            self._started[phone] = (work, self._start(phone, work))

    def _start(self, phone: str, work: StartWork) -> asyncio.Future[Answer]:
        return self._pool.submit(self._fleet.job(phone_number(phone), work.invite, self._states), work.model_data)
