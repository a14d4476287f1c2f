"""What a private run must keep to itself while it lasts, and destroy when it ends."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from fedkeys.aggregators.privacy.ledger import Ledger
from fedkeys.coordinator.state import CoordinatorState, DamagedCheckpoint, decode_checkpoint, encode_checkpoint
from fedkeys.device_sim.fleet.states import PhoneStates
from fedkeys.errors import InputError, named
from fedkeys.models.files import WEIGHTS
from fedkeys.models.weights import load_weights, shapes_of, weights_sha256
from fedkeys.recording.folder import OWNER_ONLY, RunFolder
from fedkeys.recording.paths import NOISE_KEY, STATES


def open_ledger(folder: RunFolder, state: CoordinatorState) -> Ledger:
    """Read the ledger of a run's noise, or begin one. It then writes each release to the folder before giving it."""
    path = folder.path / NOISE_KEY
    if path.exists():
        ledger = Ledger.decode(path.read_bytes())
        if not ledger.releases:
            _refuse_if_a_model_is_ahead(folder, state)
        elif not state.rounds and ledger.guarantee != state.guarantee:
            raise InputError(
                f"{folder.path} has spent the noise of its first round, and has no checkpoint yet. "
                f"Resume it with the {named('rounds')} and the noise that it began with."
            )
        ledger.resume(state.participation.released if state.participation else 0)
    elif folder.has_rounds():
        raise InputError(f"The key to the noise of {folder.path} was deleted when the run ended, so it can't go on.")
    else:
        ledger = Ledger.new()
    ledger.guarantee = state.guarantee
    ledger.store = partial(folder.write, NOISE_KEY, mode=OWNER_ONLY)
    ledger.save()
    return ledger


def _refuse_if_a_model_is_ahead(folder: RunFolder, state: CoordinatorState) -> None:
    """An earlier release kept no ledger. Only its model shows whether a round has got out that the checkpoint lacks."""
    file = folder.path / WEIGHTS
    if not (file.exists() and any(record.reported for record in folder.read_records()[state.rounds :])):
        return
    if weights_sha256(load_weights(file, shapes_of(state.model))) != weights_sha256(state.model):
        raise InputError(
            f"{file} is of a later round than the newest whole checkpoint, and that round can't be repeated."
        )


def destroy_secrets(folder: RunFolder) -> None:
    """Delete the simulated phones, whose last reports and states have no noise, and then the key to the noise."""
    if not (folder.path / NOISE_KEY).exists():
        return
    for age, path in enumerate(folder.checkpoints()):
        with suppress(DamagedCheckpoint):
            if age == 0:
                checkpoint = decode_checkpoint(path.read_bytes())
                bare = replace(checkpoint, world=checkpoint.world and b"")
                folder.write(str(path.relative_to(folder.path)), encode_checkpoint(bare), OWNER_ONLY)
                continue
        path.unlink()
    PhoneStates(folder.path / STATES).delete()
    (folder.path / NOISE_KEY).unlink()
