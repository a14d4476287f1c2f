"""A checkpoint's bytes: a magic line with the format, a CRC-32, and MessagePack."""

import zlib
from typing import Any

import msgspec
import numpy as np

from fedkeys.coordinator.state import CoordinatorState
from fedkeys.models.files import refuse_newer
from fedkeys.models.weights import Weights

FORMAT = 1
_MAGIC = b"fedkeys checkpoint "


class Best(msgspec.Struct):
    """The model that has scored best so far."""

    round: int
    bits_per_char: float
    weights: Weights


class Checkpoint(msgspec.Struct):
    coordinator: CoordinatorState
    world: bytes | None = None
    """A simulation's clock, phones and pending events. None for a coordinator on its own."""
    replaced: list[str] = []
    """The parts that a script replaced, which a resume must be given again."""
    best: Best | None = None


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
