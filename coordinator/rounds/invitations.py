"""Whom a round invites, and what it asks of them."""

from collections.abc import Sequence

from fedkeys.aggregators.interface import Terms
from fedkeys.algorithms.interface import Candidate
from fedkeys.broker.protocol.messages import Invite, ModelRef, tensors_of
from fedkeys.coordinator.plan import Plan
from fedkeys.coordinator.round import Round
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.seeds import generator


def select(
    state: CoordinatorState, plan: Plan, round: Round, candidates: list[Candidate], count: int, fewest: int
) -> Sequence[Candidate]:
    """Select up to `count` of the candidates. Anyone can check in, so phones that have reported may keep some seats."""
    rng = generator(plan.seed, "selection", state.rounds + 1, *([state.assignments] if plan.buffered else []))
    chosen, seats = plan.selection(candidates, count, rng), count + round.at_work
    if not (reserved := plan.trust.reserved_seats(state, seats, round.wanted, fewest)):
        return chosen
    at_work = (state.roster.members[phone] for phone in round.assignments if round.unsettled(phone))
    room = max(0, seats - reserved - sum(not member.reported for member in at_work))
    proven = [each for each in chosen if each.reported]
    newcomers = [each for each in chosen if not each.reported]
    names = {each.phone for each in proven}
    others = [each for each in candidates if each.reported and each.phone not in names]
    if len(newcomers) <= room or not others:
        return chosen
    proven += plan.selection(others, min(len(newcomers) - room, len(others)), rng)
    return [*proven, *newcomers][: len(chosen)]


def invite(
    state: CoordinatorState, plan: Plan, terms: Terms, model: ModelRef, chosen: Sequence[Candidate]
) -> dict[str, Invite]:
    """Write each chosen phone's invitation."""
    invites = {}
    for phone in dict.fromkeys(candidate.phone for candidate in chosen):
        state.assignments += 1
        common = Invite(
            assignment=state.assignments,
            round=state.rounds + 1,
            model=model,
            work=terms.work,
            seed=plan.seed,
            encoding=terms.encoding,
            max_norm=terms.max_norm,
            max_weight=terms.max_weight,
            seconds_left=min(plan.timing.deadline, 1e12),
            extras=tensors_of(terms.extras),
            max_extras=terms.max_extras,
            min_cohort=state.roster.members[phone].min_cohort,
            sparse=terms.sparse,
        )
        invites[phone] = plan.task.personalise(common, phone, state, plan.trust)
        state.roster.count_invitation(phone, terms.work)
    return invites
