"""A round that hears its cohort in groups: masks cost less in a small one, and phones that were away get a turn."""

from fedkeys.coordinator.rounds.round import Assignment, Round, Stage


class Groups:
    """What became of the phones in the open round's earlier groups. One that failed gets a second chance."""

    def __init__(self) -> None:
        self.ended: dict[str, Assignment] = {}
        self.done: set[str] = set()
        self.reports = 0

    def add(self, group: Round) -> None:
        for phone, assignment in group.assignments.items():
            if assignment.stage is Stage.ACCEPTED or phone in self.ended:
                self.done.add(phone)
        self.ended |= group.assignments
        self.reports += group.stages[Stage.ACCEPTED]

    def empty_into(self, round: Round) -> None:
        """Make each phone's last assignment part of the round that is closing."""
        round.assignments |= self.ended
        round.stages.update(each.stage for each in self.ended.values())
        round.wanted += self.reports
        self.ended, self.done, self.reports = {}, set(), 0
