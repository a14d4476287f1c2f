"""What can go wrong between two parties, and whose fault it is."""

from enum import StrEnum

from fedkeys.errors import InputError


class Refusal(StrEnum):
    """Why a message or a report was not used. The values travel, and are counted in `metrics.jsonl`."""

    MALFORMED = "malformed"
    UNKNOWN_VERSION = "unknown_version"
    OVERSIZED = "oversized"
    TRUNCATED = "truncated"
    WRONG_SHAPE = "wrong_shape"
    WRONG_TYPE = "wrong_type"
    NOT_FINITE = "not_finite"
    ABSURD_NORM = "absurd_norm"
    ABSURD_WEIGHT = "absurd_weight"
    DUPLICATE = "duplicate"
    LATE = "late"
    STALE = "stale"
    UNINVITED = "uninvited"
    TOO_MANY_PHONES = "too_many_phones"
    DIVERGED = "diverged"
    ROUND_DROPPED = "round_dropped"


class ProtocolError(ValueError):
    """The other party sent something that can't be used."""

    def __init__(self, reason: Refusal, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail


class BrokerError(InputError):
    """The broker can't be used. Its message is meant for the user, and never holds a secret."""


class BrokerAbsent(BrokerError):
    """Nothing answers, which waiting may cure."""


class BrokerHungUp(BrokerAbsent):
    """The broker closed the connection. It may be restarting, or it may want TLS or a certificate."""


class BrokerRefused(BrokerError):
    """The broker, or its certificate, says no: waiting won't help."""
