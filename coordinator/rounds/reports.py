"""Refuse a report for what its announcement shows."""

import re

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, Invite, Report, shapes_in
from fedkeys.broker.protocol.transfers import encoded_size
from fedkeys.models.weights import size_of


def check_report(report: Report, invite: Invite, length: int) -> None:
    """Refuse a report for whatever can be known before a byte of the change is uploaded."""
    if report.base != invite.model.version:
        raise ProtocolError(Refusal.STALE, f"base must be {invite.model.version}")
    encoding = report.transfer.encoding
    if encoding != invite.encoding and not (invite.sparse and encoding is Encoding.SPARSE):
        raise ProtocolError(Refusal.WRONG_TYPE, f"transfer.encoding must be {invite.encoding}")
    extras = 4 * size_of(shapes_in(invite.extras))
    size = extras + (invite.scale.report_bytes(length) if invite.scale else encoded_size(length, invite.encoding))
    if report.transfer.size > limits.TRANSFER_BYTES:
        raise ProtocolError(Refusal.OVERSIZED, f"a transfer holds {limits.TRANSFER_BYTES} bytes at most")
    least = extras + 1 if encoding in (Encoding.SPARSE, Encoding.OWN) else size
    if not least <= report.transfer.size <= size:
        allowed = size if least == size else f"from {least} to {size}"
        raise ProtocolError(Refusal.WRONG_SHAPE, f"transfer.size must be {allowed}")
    if max(report.weight / invite.boost, report.scored, report.chars / invite.work.epochs) > limits.REPORT_WEIGHT:
        detail = f"weight / boost, scored and chars / epochs are {limits.REPORT_WEIGHT} at most"
        raise ProtocolError(Refusal.ABSURD_WEIGHT, detail)
    if report.correct > report.scored:
        raise ProtocolError(Refusal.MALFORMED, "correct is more than scored")


def unreadable_report(payload: bytes) -> int | None:
    """Give the assignment of what was meant as a report or its chunk: 0 if it names none, None for other messages."""
    header = payload[: limits.MESSAGE_BYTES].partition(b"\n")[0]
    if not re.search(rb'"type"\s*:\s*"(report|chunk|decline)"', header):  # it needn't be JSON: Python writes NaN
        return None
    number = re.search(rb'"(?:assignment|of)"\s*:\s*"?(\d{1,16})', header)
    return int(number[1]) if number else 0
