"""Receive a model, checking what the coordinator sends as it checks what phones send."""

from functools import lru_cache

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import Encoding, ModelRef, shapes_in
from fedkeys.broker.protocol.transfers import decode_vector, encoded_size
from fedkeys.models.weights import Architecture, Shapes, Weights, size_of, unflatten


def announced_shapes(model: ModelRef) -> Shapes:
    """Give the model's shapes, if they and the broadcast's account for the bytes that are announced."""
    shapes, broadcast = shapes_in(model.tensors), shapes_in(model.broadcast)
    if size_of(shapes) + size_of(broadcast) > limits.MODEL_WEIGHTS:
        raise ProtocolError(Refusal.OVERSIZED)
    named_twice = len(shapes) < len(model.tensors) or len(broadcast) < len(model.broadcast)
    transfer = model.transfer
    if named_twice or not model.trainable or transfer.encoding not in (Encoding.FP32, Encoding.COMPACT):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    if transfer.size != _model_bytes(model) + 4 * size_of(broadcast):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    return shapes


def decode_model(model: ModelRef, data: bytes, known: Shapes | None = None) -> Weights:
    """Decode a model of the `known` shapes or, without any, of the built-in LSTM at any size."""
    shapes = announced_shapes(model)
    if not (shapes == known if known else Architecture.fitting(shapes) and not model.network):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    encoding, frozen_size = model.transfer.encoding, model.transfer.frozen_size
    weights = _arrays(data[:frozen_size], model.frozen, encoding)
    weights |= _arrays(data[frozen_size : _model_bytes(model)], model.trainable, encoding)
    return {name: weights[name] for name in shapes}


def decode_broadcast(model: ModelRef, data: bytes) -> Weights:
    """Decode the arrays that follow the model."""
    return _arrays(data[_model_bytes(model) :], shapes_in(model.broadcast), Encoding.FP32)


@lru_cache(maxsize=3)
def one_copy(data: bytes) -> bytes:
    """Share bytes that many phones in one process have each downloaded."""
    return data


def _arrays(data: bytes, shapes: Shapes, encoding: Encoding) -> Weights:
    return unflatten(decode_vector(data, size_of(shapes), encoding), shapes)


def _model_bytes(model: ModelRef) -> int:
    return model.transfer.frozen_size + encoded_size(size_of(model.trainable), model.transfer.encoding)
