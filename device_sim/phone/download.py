"""Receive a model, checking what the coordinator sends as it checks what phones send."""

from fedkeys.broker.protocol import limits
from fedkeys.broker.protocol.errors import ProtocolError, Refusal
from fedkeys.broker.protocol.messages import ModelRef
from fedkeys.broker.protocol.transfers import decode_vector, encoded_size
from fedkeys.models.weights import Architecture, Shapes, Weights, size_of, unflatten


def announced_shapes(model: ModelRef) -> Shapes:
    shapes = {tensor.name: tensor.shape for tensor in model.tensors}
    if (size := size_of(shapes)) > limits.MODEL_WEIGHTS:
        raise ProtocolError(Refusal.OVERSIZED)
    if len(shapes) < len(model.tensors) or model.transfer.size != encoded_size(size, model.transfer.encoding):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    return shapes


def decode_model(model: ModelRef, data: bytes, known: Shapes | None = None) -> Weights:
    """Decode a model of the `known` shapes or, without any, of the built-in LSTM at any size."""
    shapes = announced_shapes(model)
    if not (shapes == known if known else Architecture.fitting(shapes)):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    return unflatten(decode_vector(data, size_of(shapes), model.transfer.encoding), shapes)
