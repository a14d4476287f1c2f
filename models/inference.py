"""Run an exported model with onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime

from fedkeys.errors import InputError, trying_to
from fedkeys.models.files import KEYBOARD_FORMAT, refuse_newer
from fedkeys.models.symbols import Tokens
from fedkeys.models.weights import Array, Weights


class OnnxModel:
    def __init__(self, serialised: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        self.serialised = serialised
        self._session = onnxruntime.InferenceSession(serialised, options, providers=["CPUExecutionProvider"])
        self._state_size: int = {each.name: each for each in self._session.get_inputs()}["state"].shape[1]

    @classmethod
    def from_weights(cls, weights: Weights, *, int8: bool = True) -> "OnnxModel":
        from fedkeys.models.export import export_onnx  # typing needs no `onnx`, and starts sooner without

        return cls(export_onnx(weights, int8=int8))

    @classmethod
    def load(cls, path: Path) -> "OnnxModel":
        with trying_to(f"read {path}"):
            serialised = path.read_bytes()
        try:
            model = cls(serialised)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            refuse_newer(path, _format_of_unrunnable(serialised), KEYBOARD_FORMAT)
            raise InputError(f"{path} is damaged, or isn't a fedkeys keyboard model.") from error
        made = model._session.get_modelmeta()
        if made.producer_name == "fedkeys":
            refuse_newer(path, made.version, KEYBOARD_FORMAT)
        return model

    def zero_state(self, batch: int) -> Array:
        return np.zeros((batch, self._state_size), np.float32)

    def run(self, tokens: Tokens, state: Array) -> tuple[Array, Array]:
        """Compute the logits [time, batch, symbols], and the state after the last token."""
        logits, next_state = self._session.run(["logits", "next_state"], {"tokens": tokens, "state": state})
        return logits, next_state


def _format_of_unrunnable(serialised: bytes) -> int:
    """A newer format may use operators that this onnxruntime lacks."""
    import onnx

    try:
        model = onnx.load_from_string(serialised)
    except Exception:  # protobuf's
        return 0
    return model.model_version if model.producer_name == "fedkeys" else 0


def log_softmax(logits: Array) -> Array:
    shifted: Array = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def softmax(logits: Array) -> Array:
    weights: Array = np.exp(logits - logits.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights
