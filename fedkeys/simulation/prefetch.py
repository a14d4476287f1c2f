"""Keeps the workers busy with the training that a simulation will need, in the order it will need it.

A phone's answer depends only on its invitation, which names its model and the phone's state. On a GPU, its rounding
also depends on the phones that share its job. They are settled at the invitation, so starting early changes no result.
"""

import asyncio
from collections.abc import Collection

from fedkeys.device_sim.fleet.fleet import Fleet, phone_number
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.device_sim.phone.jobs import Declined, Trained
from fedkeys.device_sim.phone.machine import StartWork
from fedkeys.device_sim.workers.jobs import Answer, CohortJob, CohortTrained, phones_in_a_job
from fedkeys.device_sim.workers.pools import Pool

# Finished answers wait in memory, so a large cohort isn't all started at once.
_PHONES_AHEAD = 32
_JOBS_AHEAD = 4

_Group = dict[str, StartWork]
"""The work of the phones that share a job."""


class Prefetcher:
    def __init__(self, fleet: Fleet, pool: Pool, states: PhoneStates) -> None:
        self._fleet, self._pool, self._states = fleet, pool, states
        self._expected: dict[str, _Group] = {}
        self._started: dict[str, tuple[_Group, asyncio.Future[Answer]]] = {}

    def expect(self, soonest_first: dict[str, StartWork], chars: dict[str, int]) -> None:
        """Start work on one model early. The few phones that would keep a worker busy long after the rest go first."""
        if not soonest_first:
            return
        long = sum(chars[phone] for phone in soonest_first) / 5
        phones = sorted(soonest_first, key=lambda phone: -chars[phone] if chars[phone] > long else 0)
        jobs = -(-len(phones) // phones_in_a_job(self._fleet.engine, soonest_first[phones[0]].invite))
        for job in range(jobs):
            members = phones[len(phones) * job // jobs : len(phones) * (job + 1) // jobs]
            self._queue({phone: soonest_first[phone] for phone in members})
        self._start_more()

    def keep_only(self, phones: Collection[str]) -> None:
        """End a round. Work that outlasts it is done alone, as by a resumed run, which knows of no groups."""
        self._expected = {phone: {phone: group[phone]} for phone, group in self._expected.items() if phone in phones}
        for phone, (group, future) in list(self._started.items()):
            if phone not in phones or len(group) > 1:
                del self._started[phone]
                future.cancel()
                if phone in phones:
                    self._queue({phone: group[phone]})

    async def answer(self, phone: str, work: StartWork) -> Trained | Declined:
        """Wait for the result of the invitation and the model that really reached the phone."""
        group = self._started[phone][0] if phone in self._started else self._expected.get(phone, {})
        if group.get(phone) != work:
            self._queue(group := {phone: work})
        if phone in self._expected:
            self._start(group)
        future = self._started.pop(phone)[1]
        self._start_more()
        if isinstance(answer := await future, CohortTrained):
            answer = answer.answers[list(group).index(phone)]
        return self._states.take_from(answer, phone, work.invite)

    def _queue(self, group: _Group) -> None:
        for phone in group:
            self._started.pop(phone, None)
            self._expected[phone] = group

    def _start_more(self) -> None:
        while group := next(iter(self._expected.values()), None):
            if len(self._started) >= max(_PHONES_AHEAD, _JOBS_AHEAD * len(group)):
                return
            self._start(group)

    def _start(self, group: _Group) -> None:
        """Submit the whole group, even a phone that has since got other work, so that timing can't change the job."""
        jobs = [self._fleet.job(phone_number(phone), work.invite, self._states) for phone, work in group.items()]
        future = self._pool.submit(CohortJob(jobs) if len(jobs) > 1 else jobs[0], next(iter(group.values())).model_data)
        for phone in group:
            if self._expected.get(phone) is group:
                self._started[phone] = (self._expected.pop(phone), future)
