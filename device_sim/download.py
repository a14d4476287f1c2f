"""Receive a model, checking what the coordinator sends as it checks what phones send."""

from fedkeys.broker import limits
from fedkeys.broker.errors import ProtocolError, Refusal
from fedkeys.broker.messages import ModelRef
from fedkeys.broker.tensors import decode_vector, encoded_size
from fedkeys.models.weights import Architecture, Weights


def architecture_of(model: ModelRef) -> Architecture:
    architecture = Architecture(model.embedding, model.hidden, model.layers)
    if architecture.size > limits.MODEL_WEIGHTS:
        raise ProtocolError(Refusal.OVERSIZED)
    if model.transfer.size != encoded_size(architecture.size, model.transfer.encoding):
        raise ProtocolError(Refusal.WRONG_SHAPE)
    return architecture


def decode_model(model: ModelRef, data: bytes) -> Weights:
    architecture = architecture_of(model)
    return architecture.unflatten(decode_vector(data, architecture.size, model.transfer.encoding))
