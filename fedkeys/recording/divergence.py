"""Notice from the records that training diverges on the phones."""

from collections.abc import Sequence

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.errors import Diverged

_HOPELESS_ROUNDS = 3
_DIVERGED = (
    "Training turned the loss NaN or huge on some phones. The likely cause is too high a --client-lr or --server-lr."
)


def divergence_warning(records: Sequence[RoundRecord], rounds: int, *, noised: bool, shared: bool) -> str | None:
    """Give a warning if some phones diverged in the last round. Raise Diverged if all have, for several rounds.

    Unless the divergence is `shared`, it rests on one phone's word, which mustn't end the run.
    """
    if Refusal.DIVERGED not in records[-1].refusals:
        return None
    cause, recent = _DIVERGED + (" Or else there is too much noise." if noised else ""), records[-_HOPELESS_ROUNDS:]
    hopeless = all(Refusal.DIVERGED in each.refusals and not each.reported for each in recent)
    if shared and hopeless and len(recent) == min(_HOPELESS_ROUNDS, rounds):
        raise Diverged(f"{cause.replace('some', 'all')} None of it reached the model.")
    return f"{cause} Their reports are left out."


def ends_in_divergence(records: Sequence[RoundRecord]) -> bool:
    """Tell it from the records alone, since the first release left no other sign."""
    recent = records[-_HOPELESS_ROUNDS:]
    return len(recent) == _HOPELESS_ROUNDS and all(Refusal.DIVERGED in r.refusals and not r.reported for r in recent)
