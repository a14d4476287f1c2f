"""Claims, on the broker without sockets."""

import asyncio

import pytest

from fedkeys.broker.client.memory import MemoryBroker
from fedkeys.broker.protocol.messages import Claim, Stamp, seal
from fedkeys.broker.protocol.topics import Topics
from fedkeys.deployment.claims import Claims
from fedkeys.errors import InputError


def first_free(is_taken):
    return [next(number for number in range(9) if not is_taken(number))]


def claims_on(broker):
    return Claims(broker.dial, "run", "fleet", "taken after all", print)


def test_claimants_that_start_together_end_with_different_numbers():
    async def claim(broker, all_settled):
        async with claims_on(broker).holding(first_free) as numbers:
            await all_settled.wait()
            return numbers

    async def race():
        broker, all_settled = MemoryBroker(), asyncio.Barrier(3)
        return await asyncio.gather(*(claim(broker, all_settled) for _ in range(3)))

    assert sorted(asyncio.run(race())) == [[0], [1], [2]]


@pytest.mark.parametrize(
    ("claimant", "ranges", "ousted"), [("0", (0, 1), True), ("0", (1, 2), False), ("z", (0, 1), False)]
)
def test_only_an_older_claim_to_the_same_numbers_ends_a_settled_one(claimant, ranges, ousted):
    async def hold():
        broker = MemoryBroker()
        try:
            async with claims_on(broker).holding(first_free):
                other = Claim(claimant, "fleet", [ranges], settled=True)
                broker.route(Topics("run").claims, seal(Stamp("run"), other), retain=False)
                await asyncio.sleep(0.3)
        except InputError as error:
            return str(error)

    assert asyncio.run(hold()) == ("taken after all" if ousted else None)
