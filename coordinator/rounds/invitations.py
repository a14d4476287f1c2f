"""Whom a round invites, and what it asks of them."""

from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.masking.scale import Scale
from fedkeys.broker.protocol.messages import Encoding, Invite
from fedkeys.broker.protocol.work import LocalWork
from fedkeys.coordinator.bounds import Bounds
from fedkeys.coordinator.global_model import EncodedModel
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.seeds import generator

_HEAVIEST_MASKED = 100_000
_WEIGHT_STEPS = 2**20
_LARGEST_BOOST_RATIO = 8.0


def invite(
    state: CoordinatorState, plan: Plan, offer: EncodedModel, candidates: list[Candidate], count: int
) -> dict[str, Invite]:
    """Select up to `count` of the candidates, and write each one's invitation."""
    strategy, roster, number = plan.strategy, state.roster, state.rounds + 1
    rng = generator(plan.seed, "selection", number, *([state.assignments] if plan.buffered else []))
    chosen = strategy.selection(candidates, count, rng)
    work = strategy.local_work(number)
    bounds = _bounds(state, plan, work)
    scale = _scale(state, plan, work, bounds, len(chosen)) if plan.secure and chosen else None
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
            usual_steps=state.usual_steps if strategy.correct_steps else None,
            scale=scale,
        )
        member.count_invitation(work)
    return invites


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
