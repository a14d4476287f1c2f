"""Whether phones are believed. A simulation's are all genuine, and a coordinator on its own is wary of them."""

import math
from collections.abc import Sequence
from statistics import median_low

from fedkeys.coordinator.figures import Figures
from fedkeys.coordinator.state import CoordinatorState

_COUNT_HEADROOM, _ALWAYS_BELIEVED = 10, 1_000
_STEPS_HEADROOM, _PHONES_REMEMBERED = 4, 25
# One phone can raise a masked mean at will, and the usual steps multiply every phone's change.
_MOST_POOLED_STEPS = 8.0


class Trust:
    """Believes whatever phones say."""

    def reserved_seats(self, state: CoordinatorState, seats: int, wanted: int, fewest: int) -> int:
        """Count the seats of a round that are kept for phones that have reported before."""
        return 0

    def believed(self, counts: Sequence[int]) -> Sequence[int]:
        """Give the counts by which phones' scores are weighed."""
        return counts

    def note_steps(self, state: CoordinatorState, figures: Figures) -> None:
        """Learn from a round how many steps phones usually take."""
        state.usual_steps = max(1.0, figures.mean_steps)

    def usual_steps(self, state: CoordinatorState) -> float | None:
        return state.usual_steps


class Wary(Trust):
    """Lets no one phone crowd the others out, pass its score off as the round's, or lengthen everyone's change."""

    def reserved_seats(self, state: CoordinatorState, seats: int, wanted: int, fewest: int) -> int:
        """Reserve a third of the seats, or a whole cohort's if most of the last round's newcomers came to nothing."""
        last = [(state.roster.members[phone].reported, each.refusal) for phone, each in state.outcomes.items()]
        failed, succeeded = sum(not reports for reports, _ in last), last.count((1, None))
        if failed > succeeded:
            return max(1, min(wanted, seats - 1))
        return min(max(math.ceil(seats / 3), fewest), seats - 1)

    def believed(self, counts: Sequence[int]) -> Sequence[int]:
        usual = median_low([count for count in counts if count] or [0])
        most = max(_COUNT_HEADROOM * usual, _ALWAYS_BELIEVED)
        return [min(count, most) for count in counts]

    def note_steps(self, state: CoordinatorState, figures: Figures) -> None:
        """Take the round's mean, but no more than a few times what most phones have lately taken."""
        steps, recent = figures.steps, state.recent_steps
        if figures.pooled:  # a phone is given the lowest mean that it was part of, which another's lie can't raise
            steps = {phone: min(recent.get(phone, _MOST_POOLED_STEPS), mean) for phone, mean in steps.items()}
        older = [(phone, count) for phone, count in recent.items() if phone not in steps]
        state.recent_steps = dict([*sorted(steps.items()), *older][: max(len(steps), _PHONES_REMEMBERED)])
        most = _STEPS_HEADROOM * median_low(state.recent_steps.values())
        state.usual_steps = max(1.0, min(figures.mean_steps, most))

    def usual_steps(self, state: CoordinatorState) -> float | None:
        """Give the usual steps, unless they rest on one phone's word."""
        if len(state.recent_steps) > 1:
            return state.usual_steps
        return None if state.recent_steps else 1.0
