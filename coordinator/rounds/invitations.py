"""Whom a round invites, and what it asks of them."""

import math
from collections.abc import Sequence

from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.masking.graph import FEWEST_REPORTS
from fedkeys.broker.protocol.messages import Encoding, Invite, tensors_of
from fedkeys.broker.protocol.scale import Scale
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.bounds import Bounds
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.rounds.round import Round
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.seeds import generator

_HEAVIEST_MASKED = 100_000
_WEIGHT_STEPS = 2**20
_LARGEST_BOOST_RATIO = 8.0


def select(
    state: CoordinatorState, plan: Plan, round: Round, candidates: list[Candidate], count: int
) -> Sequence[Candidate]:
    """Select up to `count` of the candidates. Anyone can check in, so phones that have reported keep some seats."""
    rng = generator(plan.seed, "selection", state.rounds + 1, *([state.assignments] if plan.buffered else []))
    chosen = plan.strategy.selection(candidates, count, rng)
    if not plan.timing.real:  # simulated phones are all genuine
        return chosen
    members = state.roster.members
    seated = sum(not members[phone].reported for phone in round.assignments if round.unsettled(phone))
    room = max(0, count + round.at_work - _reserved_seats(state, plan, round, count + round.at_work) - seated)
    proven, newcomers = ([each for each in chosen if bool(each.reported) is kind] for kind in (True, False))
    names = {each.phone for each in proven}
    others = [each for each in candidates if each.reported and each.phone not in names]
    if len(newcomers) <= room or not others:
        return chosen
    proven += plan.strategy.selection(others, min(len(newcomers) - room, len(others)), rng)
    return [*proven, *newcomers][: len(chosen)]


def _reserved_seats(state: CoordinatorState, plan: Plan, round: Round, seats: int) -> int:
    """Reserve a third of the seats, or a whole cohort's if most of the last round's newcomers came to nothing."""
    last = [(state.roster.members[phone].reported, each.refusal) for phone, each in state.outcomes.items()]
    failed, succeeded = sum(not reports for reports, _ in last), last.count((1, None))
    if failed > succeeded:
        return max(1, min(round.wanted, seats - 1))
    return min(max(math.ceil(seats / 3), FEWEST_REPORTS * plan.secure), seats - 1)


def invite(state: CoordinatorState, plan: Plan, offer: EncodedModel, chosen: Sequence[Candidate]) -> dict[str, Invite]:
    """Write each chosen phone's invitation."""
    strategy, roster, number = plan.strategy, state.roster, state.rounds + 1
    work = strategy.local_work(number)
    bounds = _bounds(state, plan, work)
    scale = _scale(state, plan, work, bounds, len(chosen)) if plan.secure else None
    invites = {}
    for phone in dict.fromkeys(candidate.phone for candidate in chosen):
        member = roster.members[phone]
        state.assignments += 1
        invites[phone] = Invite(
            assignment=state.assignments,
            round=number,
            model=offer.ref,
            work=work,
            seed=plan.seed,
            encoding=Encoding.MASKED if scale else plan.encoding,
            max_norm=bounds.norm,
            max_weight=bounds.weight,
            seconds_left=min(plan.timing.deadline, 1e12),
            boost=_boost(member.reported, roster.reports / len(roster.members)) if strategy.correct_rates else 1.0,
            usual_steps=_usual_steps(state, plan) if strategy.correct_steps else None,
            scale=scale,
            algorithm=plan.client_update,
            extras=tensors_of(strategy.extra_shapes),
            last_accepted=member.last_accepted if plan.client_update else None,
            min_cohort=member.min_cohort,
        )
        roster.count_invitation(phone, work)
    return invites


def _usual_steps(state: CoordinatorState, plan: Plan) -> float | None:
    """Give the usual steps, unless they rest on one real phone's word, as those in an old checkpoint may."""
    if not plan.timing.real or len(state.recent_steps) > 1:
        return state.usual_steps
    return None if state.recent_steps else 1.0


def _boost(reported: int, mean_reported: float) -> float:
    """Estimate the inverse of a phone's rate. Counting the report that is being asked for makes it nearly unbiased."""
    return min((mean_reported + 1) / (reported + 1) / _LARGEST_BOOST_RATIO, 1.0)


def _bounds(state: CoordinatorState, plan: Plan, work: LocalWork) -> Bounds:
    strategy, bounds = plan.strategy, Bounds()
    if strategy.defended:
        bounds = (state.bounds or Bounds.cautious()).for_work(work)
    elif plan.secure or state.guarantee:  # both weigh a report as a share of the heaviest there can be
        bounds = Bounds(weight=_HEAVIEST_MASKED).for_work(work)
    return Bounds(min(bounds.norm, strategy.max_norm), min(bounds.weight, strategy.max_weight))


def _scale(state: CoordinatorState, plan: Plan, work: LocalWork, bounds: Bounds, invited: int) -> Scale:
    if state.guarantee:
        return Scale.for_privacy(invited, bounds.norm, _WEIGHT_STEPS)
    # Narrow words cut off whatever is well above the usual peak, so they need reports of about one weight.
    alike = work.max_examples and not work.seconds and not plan.strategy.correct_rates
    alike = alike and plan.encoding is Encoding.COMPACT
    return Scale.fitted(invited, bounds.norm, _WEIGHT_STEPS, state.peak if alike else None)
