"""A message as bytes: one line of JSON and, after it, a chunk's raw data."""

from typing import Annotated

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Chunk, Message, Name
from fedkeys.broker.protocol.progress import Count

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
    if isinstance(message, Chunk):
        return msgspec.json.encode(Envelope(VERSION, stamp, replace(message, data=b""))) + b"\n" + message.data
    return msgspec.json.encode(Envelope(VERSION, stamp, message))


def unseal(payload: bytes) -> tuple[Stamp, Message]:
    """Raises ProtocolError, and nothing else, whatever the payload."""
    if len(payload) > limits.MESSAGE_BYTES:
        raise ProtocolError(Refusal.OVERSIZED)
    header, _, data = payload.partition(b"\n")
    try:
        version = _ANY_VERSION.decode(header).version
        envelope = _ENVELOPE.decode(header) if version == VERSION else None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(Refusal.MALFORMED, str(error)) from error
    if envelope is None:
        raise ProtocolError(Refusal.UNKNOWN_VERSION, str(version))
    message = envelope.message
    return envelope.stamp, replace(message, data=data) if isinstance(message, Chunk) else message
