"""Judge one report at a time: refuse what can't be right, and limit the harm of what only might be."""

from statistics import median

import msgspec

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Invite, Report
from fedkeys.broker.protocol.tensors import encoded_size
from fedkeys.broker.protocol.work import LocalWork

_NORM_HEADROOM = 1.2
_WEIGHT_HEADROOM = 2
# Keeps a round of empty or frozen reports from shutting all later ones out.
_LEAST_NORM = 1e-3
_LEAST_WEIGHT = 100


class Bounds(msgspec.Struct, frozen=True):
    """Honest phones clip to these themselves. The coordinator clips everyone else."""

    norm: float = limits.REPORT_NORM
    weight: int = limits.REPORT_WEIGHT

    @classmethod
    def cautious(cls) -> "Bounds":
        """For a defended run's first round, which has no earlier one to go by."""
        return cls(norm=3.0, weight=4_000)

    @classmethod
    def around(cls, norms: list[float], weights: list[float]) -> "Bounds":
        """A little above the medians of a round's clipped reports, so they can rise, but only slowly."""
        return cls(
            min(max(_NORM_HEADROOM * median(norms), _LEAST_NORM), limits.REPORT_NORM),
            min(max(round(_WEIGHT_HEADROOM * median(weights)), _LEAST_WEIGHT), limits.REPORT_WEIGHT),
        )

    def for_work(self, work: LocalWork) -> "Bounds":
        """No honest phone trained on more than it was asked to."""
        return Bounds(self.norm, min(self.weight, work.max_examples * work.window)) if work.max_examples else self


def check_report(report: Report, invite: Invite, length: int) -> None:
    """Everything that can be checked before a byte of the change is uploaded."""
    if report.base != invite.model.version:
        raise ProtocolError(Refusal.STALE)
    if report.transfer.encoding != invite.encoding:
        raise ProtocolError(Refusal.WRONG_TYPE)
    if report.transfer.size > limits.TRANSFER_BYTES:
        raise ProtocolError(Refusal.OVERSIZED)
    if report.transfer.size != (
        invite.scale.report_bytes(length) if invite.scale else encoded_size(length, invite.encoding)
    ):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    if max(report.weight / invite.boost, report.scored, report.chars / invite.work.epochs) > limits.REPORT_WEIGHT:
        raise ProtocolError(Refusal.ABSURD_WEIGHT)
    if report.correct > report.scored:
        raise ProtocolError(Refusal.MALFORMED)
