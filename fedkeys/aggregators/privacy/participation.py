"""How often one phone may take part, and the record that holds it to that."""

import math

import msgspec


class Limits(msgspec.Struct, frozen=True):
    rounds: int
    times: int
    """The most rounds that one phone's report counts in."""
    separation: int
    """After counting in round r, a phone may count again in round r + `separation`."""

    @classmethod
    def for_fleet(cls, rounds: int, cohort: int, phones: int) -> "Limits":
        """Allow a phone twice its even share of rounds, a quarter of the even wait apart, as phones come and go."""
        separation = max(1, phones // (4 * cohort))
        return cls(rounds, min(math.ceil(2 * rounds * cohort / phones), math.ceil(rounds / separation)), separation)


class Participation(msgspec.Struct):
    """Records who counted in which round. It belongs in the checkpoint, and holds no secret."""

    rounds: dict[str, list[int]] = {}
    """The rounds that each phone's reports counted in."""
    released: int = 0
    """The last round whose noised average was given out."""

    def count(self, phones: list[str], round: int) -> None:
        self.released = round
        for phone in phones:
            self.rounds.setdefault(phone, []).append(round)

    def allows(self, phone: str, round: int, limits: Limits) -> bool:
        past = self.rounds.get(phone)
        return not past or (len(past) < limits.times and round - past[-1] >= limits.separation)
