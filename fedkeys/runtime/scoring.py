"""Score a model on every phone's held-out text. Only a simulation can: it stands outside the protocol."""

import asyncio

from fedkeys.broker.messages import Encoding
from fedkeys.coordinator.global_model import Offer
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.jobs import Scored, ScoreJob
from fedkeys.device_sim.pool import WorkerPool
from fedkeys.device_sim.text import PhoneText
from fedkeys.models.scores import Score

_PHONES_A_JOB = 40


async def score_everyone(
    pool: WorkerPool, state: CoordinatorState, texts: list[PhoneText], *, int8: bool = True
) -> Score:
    offer = Offer.of(state, Encoding.FP32)
    groups = (texts[start : start + _PHONES_A_JOB] for start in range(0, len(texts), _PHONES_A_JOB))
    jobs = (ScoreJob(offer.ref, [text.held_out for text in group], int8) for group in groups)
    answers = await asyncio.gather(*(pool.submit(job, offer.data) for job in jobs))
    return sum((score for answer in answers if isinstance(answer, Scored) for score in answer.scores), Score())
