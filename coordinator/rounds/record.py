"""What is written down about a round that has closed."""

from itertools import islice

from fedkeys.broker.protocol.progress import PHONES_RECORDED, RoundRecord
from fedkeys.coordinator.rounds.reports import Harvest
from fedkeys.coordinator.rounds.round import Round, Stage
from fedkeys.coordinator.state import CoordinatorState


def record_of(round: Round, harvest: Harvest, state: CoordinatorState, epsilon: float | None) -> RoundRecord:
    roster = state.roster
    return RoundRecord(
        round=state.rounds,
        wanted=round.wanted,
        invited=len(round.assignments) - round.at_work,
        reported=round.stages[Stage.ACCEPTED],
        dropped=round.stages[Stage.DROPPED],
        late=round.stages[Stage.LATE],
        rejected=round.stages[Stage.REJECTED],
        online=sum(member.present for member in roster.members.values()),
        refusals=state.refusals,
        train_loss=harvest.train_loss,
        cohort_accuracy=harvest.score.accuracy,
        bytes_up=state.bytes_up,
        bytes_down=state.bytes_down,
        chars_trained=state.chars_trained,
        chars_computed=state.chars_received,
        epsilon=epsilon,
        fleet="".join(map(roster.standing, islice(roster.members, PHONES_RECORDED))),
    )
