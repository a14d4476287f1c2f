"""Notice a run that goes on, and yet learns nothing."""

from collections.abc import Iterator

from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.models.weights import Weights

# Guessing at random costs 8 bits a character, and a new network starts near that.
_HOPELESS_BITS = 12
_NO_WEIGHT = "A round's reports all had a weight of zero, so the model didn't move. Check how they are weighted."
_ZEROS = "Some of the model's matrices are all zero, so it can't learn. Check --init and --init-gain."
_WORSE_THAN_GUESSING = "The model scores far worse than guessing. The likely cause is too high a --server-lr."


def health_warnings(record: RoundRecord, lstm: Weights | None, *, stepped: bool) -> Iterator[str]:
    """Give what is wrong after a round. `lstm` is None for a script's network, which may have zeros on purpose."""
    if record.reported and not stepped:
        yield _NO_WEIGHT
    if lstm and any(tensor.ndim == 2 and not tensor.any() for tensor in lstm.values()):
        yield _ZEROS
    if (record.bits_per_char or 0) > _HOPELESS_BITS:
        yield _WORSE_THAN_GUESSING
