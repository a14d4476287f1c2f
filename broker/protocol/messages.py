"""Every message of the protocol, and its bytes: a line of JSON and then, for a chunk, the raw data.

docs/protocol.md says who sends which, and when.
"""

from collections.abc import Container, Iterable, Mapping
from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from fedkeys.broker.protocol import limits, masks
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.progress import Count, Curves, OpenRound, RoundRecord, Seconds, Share, ShortText, Standings
from fedkeys.broker.protocol.scale import Scale
from fedkeys.broker.protocol.topics import NAME_PATTERN
from fedkeys.broker.protocol.work import LocalWork

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
ChunkIndices = Annotated[list[Count], Meta(max_length=limits.TRANSFER_CHUNKS)]


class Encoding(StrEnum):
    FP32 = "fp32"
    COMPACT = "compact"
    MASKED = "masked"
    SPARSE = "sparse"
    OWN = "own"


class Transfer(msgspec.Struct, frozen=True, omit_defaults=True):
    """Announces bytes that travel in chunks."""

    encoding: Encoding
    size: Count
    crc32: Count
    frozen_size: Count = 0
    """Of a model: its first so many bytes are the same in every version, and have chunks of their own."""
    frozen_crc32: Count = 0

    def __post_init__(self) -> None:
        if self.frozen_size > self.size:
            raise ValueError("frozen_size is more than size")


class Tensor(msgspec.Struct, frozen=True, omit_defaults=True):
    name: ShortText
    shape: Annotated[tuple[Annotated[int, Meta(ge=1, le=limits.MODEL_WEIGHTS)], ...], Meta(max_length=8)]
    frozen: bool = False
    """It never changes, so no report holds it."""


Tensors = Annotated[tuple[Tensor, ...], Meta(max_length=limits.MODEL_TENSORS)]
CodeNames = Annotated[tuple[ShortText, ...], Meta(max_length=32)]
"""Names of algorithms and networks. They are only ever compared, and never imported."""


def tensors_of(shapes: Mapping[str, tuple[int, ...]], frozen: Container[str] = ()) -> tuple[Tensor, ...]:
    return tuple(Tensor(name, shape, name in frozen) for name, shape in shapes.items())


def shapes_in(tensors: Iterable[Tensor]) -> dict[str, tuple[int, ...]]:
    return {tensor.name: tensor.shape for tensor in tensors}


class ModelRef(msgspec.Struct, frozen=True):
    version: Count
    """The number of rounds behind this model."""
    tensors: Annotated[tuple[Tensor, ...], Meta(min_length=1, max_length=limits.MODEL_TENSORS)]
    transfer: Transfer
    broadcast: Tensors = ()
    """Further arrays for the algorithm. They follow the model in its transfer, in fp32."""
    network: ShortText | None = None
    """Its name, unless it is the built-in LSTM."""

    @property
    def frozen(self) -> dict[str, tuple[int, ...]]:
        return shapes_in(tensor for tensor in self.tensors if tensor.frozen)

    @property
    def trainable(self) -> dict[str, tuple[int, ...]]:
        return shapes_in(tensor for tensor in self.tensors if not tensor.frozen)


class _Tagged(msgspec.Struct, frozen=True, tag_field="type"):
    """Each message spells its tag out, so that renaming a class can't change the wire."""


class CheckIn(_Tagged, frozen=True, tag="checkin"):
    connection: Name
    assignment: Count | None = None
    """What the phone is still working on, if it has only reconnected."""
    text_size: Count = 0
    """Roughly how many characters it can train on; 0 if it doesn't say."""
    once: bool = False
    """After one accepted report, don't invite it until it checks in again."""
    can_run: CodeNames = ()
    """What it knows besides the built-in LSTM and the SGD that `LocalWork` describes."""
    min_cohort: Count = 0
    """Unless 0, it reports only under masks, and into a sum of at least this many reports."""


class Gone(_Tagged, frozen=True, tag="gone"):
    """A phone's last will."""

    connection: Name


class Welcome(_Tagged, frozen=True, tag="welcome"):
    lacks: CodeNames = ()
    """What this run needs and the phone can't run. If there is any, it won't be invited."""


class Invite(_Tagged, frozen=True, tag="invite"):
    assignment: Count
    round: Count
    model: ModelRef
    work: LocalWork
    seed: Count
    encoding: Encoding
    max_norm: Annotated[float, Meta(gt=0, le=limits.REPORT_NORM)]
    max_weight: Annotated[int, Meta(ge=1, le=limits.REPORT_WEIGHT)]
    seconds_left: Seconds
    """Until the deadline."""
    boost: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """What the phone multiplies its weight by, after capping it."""
    usual_steps: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    """The phone scales its change as if it had taken this many steps."""
    scale: Scale | None = None
    """In a masked round: how every phone rounds its change."""
    algorithm: ShortText | None = None
    """Whose client update to run, unless `work` says it all."""
    extras: Tensors = ()
    """Further arrays to send. They follow the change in its transfer: in fp32, or as further masked words."""
    max_extras: Annotated[float, Meta(gt=0, le=limits.REPORT_NORM)] | None = None
    """Extras with a larger norm are scaled down to this."""
    last_accepted: Count | None = None
    """With an `algorithm`: the assignment whose state to go on from. A phone may have missed that outcome."""
    min_cohort: Count = 0
    """With a `scale`: the report will stay masked unless the sum holds this many. It is 3 in any case."""
    sparse: bool = False
    """The change may leave its zeros out."""


class Fetch(_Tagged, frozen=True, tag="fetch"):
    version: Count
    chunks: ChunkIndices | None = None
    """None: subscribed, and ready for the broadcast. A list: send me these."""
    frozen: bool = False
    """Send me the frozen tensors' chunks too, which no broadcast holds."""


class Chunk(_Tagged, frozen=True, tag="chunk", omit_defaults=True):
    of: Count
    """A model's version on the way down, an assignment on the way up."""
    index: Count
    data: bytes = b""


class Report(_Tagged, frozen=True, tag="report"):
    assignment: Count
    base: Count
    """The version of the model that the change is relative to."""
    transfer: Transfer
    weight: Annotated[float, Meta(ge=0, le=2**53)] = 0
    chars: Count = 0
    steps: Count = 0
    loss: Annotated[float, Meta(ge=0, le=1e6)] = 0
    scored: Count = 0
    """Held-out symbols on which the phone scored the base model."""
    correct: Count = 0
    bits: Annotated[float, Meta(ge=0, le=1e15)] = 0


class Decline(_Tagged, frozen=True, tag="decline"):
    assignment: Count
    reason: Refusal


class Grant(_Tagged, frozen=True, tag="grant"):
    assignment: Count
    chunks: ChunkIndices


class Outcome(_Tagged, frozen=True, tag="outcome", omit_defaults=True):
    assignment: Count
    """0: it is about a message that couldn't be read, and ends nothing."""
    refusal: Refusal | None
    """None: the report is in the round's average."""
    detail: ShortText = ""
    """What was wrong, in words for whoever writes the phone."""


class Keys(_Tagged, frozen=True, tag="keys"):
    assignment: Count
    keys: masks.PublicKeys


class Neighbours(_Tagged, frozen=True, tag="neighbours"):
    assignment: Count
    neighbourhood: masks.Neighbourhood


class Shares(_Tagged, frozen=True, tag="shares"):
    assignment: Count
    shares: masks.Shares


class Survivors(_Tagged, frozen=True, tag="survivors"):
    assignment: Count
    seats: masks.Survivors


class Reveal(_Tagged, frozen=True, tag="reveal"):
    assignment: Count
    shares: masks.Revealed


class RunState(StrEnum):
    RUNNING = "running"
    PAUSED = "paused"
    FINISHED = "finished"
    FAILED = "failed"


class Status(_Tagged, frozen=True, tag="status"):
    state: RunState
    private: bool = False
    """The run promises differential privacy, so no person may have two phones in it."""
    epsilon: Annotated[float, Meta(ge=0)] | None = None
    """Of the whole run; None unless its noise protects people."""
    masked: bool = False
    cohort: Count | None = None
    """The reports that a round wants, if that is a fixed number."""
    language: ShortText = "none"
    """Of the dictionary that suits the model."""


class Progress(_Tagged, frozen=True, tag="progress"):
    algorithm: ShortText
    rounds: Count
    model: ModelRef
    clock: Seconds | None
    """Simulated seconds since the first midnight; None in wall time."""
    seconds_left: Seconds | None
    """Of the whole run, in wall time."""
    open_round: OpenRound | None
    fleet: Standings
    """A `Standing` for each phone, or for the first few thousand."""
    counts: dict[str, Count]
    recent: list[RoundRecord]
    accuracy: Share | None
    curves: Curves
    completions: dict[ShortText, list[ShortText]]
    status: Status | None = None
    """Only in a copy that isn't retained, so it shows a late joiner that the coordinator is running now."""


class Claim(_Tagged, frozen=True, tag="claim"):
    """Lets coordinators and fleets find out, from each other, that a role or a phone is taken."""

    claimant: Name
    role: Name
    ranges: list[tuple[Count, Count]]
    """Each from its start up to, but without, its stop."""
    settled: bool


FromPhone = CheckIn | Gone | Fetch | Report | Decline | Chunk | Keys | Shares | Reveal
Message = FromPhone | Welcome | Invite | Grant | Outcome | Neighbours | Survivors | Status | Progress | Claim


VERSION = 1


class Stamp(msgspec.Struct, frozen=True):
    """Which life of which coordinator a message belongs to. A resume keeps the instance and raises the epoch."""

    run: Name
    instance: Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,32}\Z")] = ""
    epoch: Count = 0

    def outdates(self, other: "Stamp") -> bool:
        return self.instance == other.instance and self.epoch > other.epoch


class Envelope(msgspec.Struct, frozen=True):
    version: int
    stamp: Stamp
    message: Message


class _AnyVersion(msgspec.Struct):
    version: int


_ENVELOPE = msgspec.json.Decoder(Envelope)
_ANY_VERSION = msgspec.json.Decoder(_AnyVersion)


def seal(stamp: Stamp, message: Message) -> bytes:
    """Encode a message in its envelope. Nothing is encrypted."""
    if isinstance(message, Chunk):
        return msgspec.json.encode(Envelope(VERSION, stamp, replace(message, data=b""))) + b"\n" + message.data
    return msgspec.json.encode(Envelope(VERSION, stamp, message))


def unseal(payload: bytes) -> tuple[Stamp, Message]:
    """Decode a payload. Whatever it holds, the only error is ProtocolError."""
    if len(payload) > limits.MESSAGE_BYTES:
        raise ProtocolError(Refusal.OVERSIZED, f"a message holds {limits.MESSAGE_BYTES} bytes at most")
    header, _, data = payload.partition(b"\n")
    try:
        version = _ANY_VERSION.decode(header).version
        envelope = _ENVELOPE.decode(header) if version == VERSION else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(Refusal.MALFORMED, str(error)) from error
    if envelope is None:
        raise ProtocolError(Refusal.UNKNOWN_VERSION, f"only version {VERSION} is spoken here")
    message = envelope.message
    return envelope.stamp, replace(message, data=data) if isinstance(message, Chunk) else message
