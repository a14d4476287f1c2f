"""Notice a run that is going wrong: training diverges on the phones, or it goes on and yet learns nothing."""

from collections.abc import Iterator, Sequence

from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.errors import Diverged
from fedkeys.models.weights import Weights

_HOPELESS_ROUNDS = 3
# Guessing at random costs 8 bits a character, and a new network starts near that.
_HOPELESS_BITS = 12
_DIVERGED = (
    "Training turned the loss NaN or huge on some phones. The likely cause is too high a --client-lr or --server-lr."
)


def health_warnings(record: RoundRecord, lstm: Weights | None, *, stepped: bool) -> Iterator[str]:
    """Give what is wrong after a round. `lstm` is None for a script's network, which may have zeros on purpose."""
    if record.reported and not stepped:
        yield "A round's reports all had a weight of zero, so the model didn't move. Check how they are weighted."
    if lstm and any(tensor.ndim == 2 and not tensor.any() for tensor in lstm.values()):
        yield "Some of the model's matrices are all zero, so it can't learn. Check --init and --init-gain."
    if (record.bits_per_char or 0) > _HOPELESS_BITS:
        yield "The model scores far worse than guessing. The likely cause is too high a --server-lr."


def divergence_warning(records: Sequence[RoundRecord], rounds: int, *, noised: bool, shared: bool) -> str | None:
    """Give a warning if some phones diverged in the last round. Raise Diverged if all have, for several rounds.

    Unless the divergence is `shared`, it rests on one phone's word, which mustn't end the run.
    """
    if Refusal.DIVERGED not in records[-1].refusals:
        return None
    cause = _DIVERGED + (" Or else there is too much noise." if noised else "")
    if shared and ends_in_divergence(records, min(_HOPELESS_ROUNDS, rounds)):
        raise Diverged(f"{cause.replace('some', 'all')} None of it reached the model.")
    return f"{cause} Their reports are left out."


def ends_in_divergence(records: Sequence[RoundRecord], rounds: int = _HOPELESS_ROUNDS) -> bool:
    """Tell whether phones diverged and none reported in the last `rounds`. The first release left no other sign."""
    recent = records[-rounds:]
    return len(recent) == rounds and all(Refusal.DIVERGED in each.refusals and not each.reported for each in recent)
