"""All that a coordinator carries from one round to the next, and the checkpoint that stores it.

A checkpoint's bytes are a magic line with the format, a CRC-32, and MessagePack. Since format 2, the roster's members
are in a journal, which `fedkeys/recording/journal.py` writes.
"""

import zlib
from typing import Any

import msgspec
import numpy as np

from fedkeys.aggregators.memory import Memory
from fedkeys.broker.protocol.errors import Refusal
from fedkeys.broker.protocol.messages import Outcome
from fedkeys.coordinator.roster import Roster
from fedkeys.coordinator.round import InFlight
from fedkeys.models.files import refuse_newer
from fedkeys.models.weights import Weights


class CoordinatorState(Memory, kw_only=True):
    instance: str
    epoch: int = 1
    weights: Weights
    """The model, or the arrays of a counting task."""
    memory: Weights = {}
    """The server step's."""
    broadcast: Weights = {}
    """The algorithm's arrays that go to phones with the model."""
    average: Weights | None = None
    """Of the recent `weights`, where the algorithm keeps one."""
    steps: int = 0
    """The server's: rounds that moved the model."""
    usual_steps: float = 1.0
    """Local steps in the last round's mean report."""
    recent_steps: dict[str, float] = {}
    """Those of the phones that reported last, which bound `usual_steps`."""
    in_flight: InFlight | None = None
    rounds: int = 0
    """Closed so far, empty ones included."""
    assignments: int = 0
    """The number of the last one given out."""
    roster: Roster = msgspec.field(default_factory=Roster)
    opens_at: float | None = None
    outcomes: dict[str, Outcome] = {}
    """The last round's, for phones that missed theirs."""
    refusals: dict[Refusal, int] = {}
    """Since the last round closed."""
    bytes_up: int = 0
    bytes_down: int = 0
    chars_trained: int = 0
    chars_received: int = 0
    """In every report that was announced, used or not."""

    @property
    def model(self) -> Weights:
        """What is scored and typed on. Phones train on `weights`."""
        return self.average or self.weights

    def restart(self, milliseconds: int, *, same_clock: bool) -> None:
        """Begin a new epoch, after a resume. Only a simulation goes on with the clock and the phones that it had."""
        # By the time of day too: a life that died before its first checkpoint has used the next number already.
        self.epoch = max(self.epoch + 1, milliseconds)
        if not same_clock:
            self.in_flight = self.opens_at = None  # real phones drop their work when the epoch changes


FORMAT = 3
_MAGIC = b"fedkeys checkpoint "


class Best(msgspec.Struct):
    """The model that has scored best so far."""

    round: int
    bits_per_char: float
    weights: Weights


class JournalEnd(msgspec.Struct, frozen=True):
    """How far a journal had come at a checkpoint."""

    generation: int = 0
    """Numbers its file. Each compaction begins another."""
    length: int = 0
    crc32: int = 0
    """Of the file's first `length` bytes."""
    tail: bytes = b""
    """What follows those."""
    rows: int = 0


class Checkpoint(msgspec.Struct):
    coordinator: CoordinatorState
    world: bytes | None = None
    """A simulation's clock, phones and pending events. None for a coordinator on its own."""
    replaced: list[str] = []
    """The parts that a script replaced, which a resume must be given again."""
    best: Best | None = None
    config: str | None = None
    """The run's `config.toml` as it was written, which shows whether the file has been edited since."""
    journals: dict[str, JournalEnd] = {}


class DamagedCheckpoint(ValueError):
    pass


def _pack_array(array: Any) -> tuple[tuple[int, ...], bytes]:
    return np.shape(array), np.asarray(array, "<f4").tobytes()


def _unpack_array(_type: Any, packed: Any) -> Any:
    shape, data = packed
    return np.frombuffer(data, "<f4").astype(np.float32).reshape(shape)


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    body = msgspec.msgpack.encode(checkpoint, enc_hook=_pack_array)
    return b"%s%d %08x\n" % (_MAGIC, FORMAT, zlib.crc32(b"%d" % FORMAT + body)) + body


def decode_checkpoint(data: bytes) -> Checkpoint:
    header, _, body = data.partition(b"\n")
    format, _, checksum = header.removeprefix(_MAGIC).partition(b" ")
    if not (header.startswith(_MAGIC) and format.isdigit() and checksum == b"%08x" % zlib.crc32(format + body)):
        raise DamagedCheckpoint
    refuse_newer("This run's checkpoint", int(format), FORMAT)
    return msgspec.msgpack.decode(body, type=Checkpoint, dec_hook=_unpack_array)
