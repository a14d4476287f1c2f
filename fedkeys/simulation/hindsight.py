"""What a simulation works out about its coordinator's rounds, by knowing what no message tells."""

import math
from collections.abc import Collection, Mapping

from fedkeys.broker.protocol.progress import Standing
from fedkeys.coordinator.machine import Coordinator
from fedkeys.coordinator.outbox import ClosedRound
from fedkeys.coordinator.roster import Roster
from fedkeys.coordinator.round import WENT_OFFLINE, Stage
from fedkeys.simulation.events import World


def carried_over(coordinator: Coordinator) -> Collection[str]:
    """Name the phones whose work has outlived the round that just closed."""
    in_flight = coordinator.state.in_flight
    return in_flight.assignments if in_flight else ()


def waited_for(coordinator: Coordinator, forecasts: Mapping[str, tuple[float, float]]) -> list[str]:
    """Predict whose work will end in time, soonest first, from when each would end and its report would come."""
    if (round := coordinator.round) is None:
        return []
    timely = {phone: times for phone, times in forecasts.items() if times[0] < round.assignments[phone].expires}
    arrivals = sorted(arrives for _, arrives in timely.values())
    closes = math.inf if coordinator.plan.buffered else max(arrivals[: round.wanted], default=0)
    return [phone for (ends, _), phone in sorted(zip(timely.values(), timely, strict=True)) if ends <= closes]


def with_what_only_phones_know(closed: ClosedRound, world: World, roster: Roster) -> ClosedRound:
    """Add when each phone had the model. Count as dropped the late ones that had gone, whose wills hadn't yet come."""
    for name, ended in closed.assignments.items():
        number, time = world.had_model.pop(name, (None, None))
        ended.history.had_model_at = time if number == ended.invite.assignment else None
        if world.abandoned.pop(name, None) == ended.invite.assignment and ended.stage is Stage.LATE:
            ended.stage, ended.history.reason = Stage.DROPPED, WENT_OFFLINE
            roster.update(name, standing=Standing.DROPPED)
            closed.record.late -= 1
            closed.record.dropped += 1
    closed.record.fleet = roster.letters()
    return closed
