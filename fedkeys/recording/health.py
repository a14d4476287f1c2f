"""Notice a run that is going wrong: training diverges on the phones, or it goes on and yet learns nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.progress import RoundRecord
from fedkeys.config.settings import Settings
from fedkeys.coordinator.state import CoordinatorState
from fedkeys.device_sim.training.model_spec import LstmSpec
from fedkeys.errors import Diverged, NothingAveraged, named

_HOPELESS_ROUNDS = 3
# Guessing at random costs 8 bits a character, and a new network starts near that.
_HOPELESS_BITS = 12


def health_warnings(
    records: Sequence[RoundRecord], state: CoordinatorState, settings: Settings, *, stepped: bool
) -> Iterator[str]:
    """Give what is wrong after a round of training. Raise Diverged if all phones have, for several rounds."""
    record, model = records[-1], settings.model
    if not model:
        return
    if record.reported and not stepped:
        yield "A round's reports all had a weight of zero, so the model didn't move. Check how they are weighted."
    # A script's network may have zeros on purpose.
    if isinstance(model.network, LstmSpec) and any(
        each.ndim == 2 and not each.any() for each in state.weights.values()
    ):
        advice = f"Check {named('init')} and {named('init_gain')}."
        yield f"Some of the model's matrices are all zero, so it can't learn. {advice}"
    if (record.bits_per_char or 0) > _HOPELESS_BITS:
        yield f"The model scores far worse than guessing. {model.suspects}"
    if Refusal.ABSURD_NORM in record.refusals:
        yield f"Some phones' extras or changes had a norm above {limits.REPORT_NORM:,g}, and were left out."
    if Refusal.DIVERGED in record.refusals:
        # One phone's word mustn't end the run.
        if state.roster.divergence_is_shared and ends_in_divergence(
            records, min(_HOPELESS_ROUNDS, settings.plan.rounds)
        ):
            raise Diverged(
                f"Training turned the loss NaN or huge on all phones. {model.suspects} None of it reached the model."
            )
        yield f"Training turned the loss NaN or huge on some phones. {model.suspects} Their reports are left out."


def check_something_averaged(records: Sequence[RoundRecord]) -> None:
    """Raise if the rounds are over and the model is still the one that they began with."""
    if any(record.reported for record in records):
        return
    fates = Counter[str]()
    for record in records:
        fates.update({"dropped out": record.dropped, "were late": record.late, "were refused": record.rejected})
    refusals = sorted({why.replace("_", " ") for record in records for why in record.refusals})
    details = ", ".join(f"{count} {fate}" for fate, count in (+fates).items()) or "there were none"
    advice = f"Refusals: {', '.join(refusals)}." if fates["were refused"] else f"Try a longer {named('deadline')}."
    if fates["dropped out"] > fates["were late"] + fates["were refused"]:
        advice = f"Try a lower {named('dropout_rate')}, or look at the phones' connections."
    rounds = f"{len(records)} round{'s' * (len(records) != 1)}"
    raise NothingAveraged(
        f"No report was averaged in {rounds}, so nothing was learned. Of the phones invited, {details}. {advice}"
    )


def ends_in_divergence(records: Sequence[RoundRecord], rounds: int = _HOPELESS_ROUNDS) -> bool:
    """Tell whether phones diverged and none reported in the last `rounds`. Format 1 has no other sign."""
    recent = records[-rounds:]
    return len(recent) == rounds and all(Refusal.DIVERGED in each.refusals and not each.reported for each in recent)
