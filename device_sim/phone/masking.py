"""A phone's part in a masked round: it answers the coordinator's three questions, and masks its one report."""

import msgspec

from fedkeys.broker.masking.encoding import Words
from fedkeys.broker.masking.keys import Mask
from fedkeys.broker.masking.phone import PhoneMasking
from fedkeys.broker.protocol.messages import Encoding, Keys, Neighbours, Report, Reveal, Shares, Survivors
from fedkeys.broker.protocol.scale import Scale
from fedkeys.broker.protocol.transfers import announce
from fedkeys.device_sim.phone.jobs import Trained


class Masker(msgspec.Struct):
    scale: Scale
    secrets: PhoneMasking = msgspec.field(default_factory=PhoneMasking.start)
    masks: list[Mask] | None = None
    unmasked: Trained | None = None
    """A report that was ready before its masks were."""
    min_cohort: int = 0

    def keys(self, assignment: int) -> Keys:
        return Keys(assignment, self.secrets.keys)

    def answer(self, question: Neighbours | Shares | Survivors) -> Shares | Reveal | None:
        match question:
            case Neighbours():
                return Shares(question.assignment, self.secrets.share(question.neighbourhood))
            case Survivors():
                return Reveal(question.assignment, self.secrets.reveal(question.seats, self.min_cohort))
            case Shares() if self.masks is None:
                self.masks = self.secrets.masks(question.shares, self.min_cohort)
        return None

    def take_masked(self) -> Trained | None:
        """Mask the report with its counts and scores, only once: two under one mask would show their difference."""
        if self.unmasked is None or self.masks is None:
            return None
        report, words = self.unmasked.report, Words(bytearray(self.unmasked.change), self.scale.bits)
        words.apply(self.masks)
        data, self.unmasked = bytes(words.data), None
        return Trained(Report(report.assignment, report.base, announce(data, Encoding.MASKED)), data)
