"""A round that hears its cohort in groups: masks cost less in a small one, and phones that were away get a turn."""

from fedkeys.coordinator.round import Assignment, Round, Stage

# So many looks in a row that find too few new phones end the round.
_LOOKS_IN_VAIN = 3


class Groups:
    """What became of the phones in the open round's earlier groups. One that failed gets a second chance."""

    def __init__(self) -> None:
        self.ended: dict[str, Assignment] = {}
        self.done: set[str] = set()
        self.reports = self._in_vain = 0

    def go_on_after(self, group: Round) -> bool:
        return bool(group.assignments or (self.ended and self._in_vain + 1 < _LOOKS_IN_VAIN))

    def add(self, group: Round) -> None:
        self._in_vain = 0 if group.assignments else self._in_vain + 1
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
