"""Score a model on every phone's held-out text. Only a simulation can: it stands outside the protocol."""

import asyncio

from fedkeys.broker.protocol.messages import Encoding
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.device_sim.data.text import PhoneText
from fedkeys.device_sim.workers.jobs import Scored, ScoreJob
from fedkeys.device_sim.workers.pools import Pool
from fedkeys.models.scores import Score
from fedkeys.models.weights import Weights

_JOBS = 12
_PROBE_CHARS = 30_000


class Scorer:
    """Scores models in the workers, and remembers the last one's scores."""

    def __init__(self, pool: Pool, texts: list[PhoneText]) -> None:
        self._pool, self._held_out = pool, [text.held_out for text in texts]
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

    async def estimate(self, weights: Weights) -> float:
        """Measure the accuracy on one fixed sample, which takes a small part of the time."""
        scores = await self._scores(weights, [[self._probe[0::2]], [self._probe[1::2]]], int8=True)
        return sum(scores, Score()).accuracy or 0

    async def _scores(self, weights: Weights, groups: list[list[list[bytes]]], int8: bool) -> list[Score]:
        offer = EncodedModel.of(weights, 0, Encoding.FP32)
        jobs = (self._pool.submit(ScoreJob(offer.ref, group, int8), offer.data) for group in groups)
        return [
            score for answer in await asyncio.gather(*jobs) if isinstance(answer, Scored) for score in answer.scores
        ]
