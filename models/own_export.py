"""Build `keyboard.onnx` for a researcher's own network.

torch traces a single step, once, with the weights as inputs. A Scan repeats that step, so a Python loop over time
exports as well as a fused layer does, and each later model takes milliseconds.
"""

import io
import warnings

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from fedkeys.models.export import keyboard_model
from fedkeys.models.weights import Weights

_PREFIX = "network."
_INPUTS, _OUTPUTS = ["step_state", "step_token"], ["step_next_state", "step_logits"]


class _Step(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, state: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
        logits, next_state = self.network(token[None], state)
        return next_state, logits[0]


class TracedNetwork:
    def __init__(self, network: nn.Module, state_size: int) -> None:
        step, self._state_size = _trace(network, state_size), state_size
        self._buffers = {name: buffer.numpy() for name, buffer in network.named_buffers()}
        self._needed = [each.name.removeprefix(_PREFIX) for each in step.input if each.name not in _INPUTS]
        # What depends on the weights alone, such as reordering gates, is done before the loop.
        varying, before, within = set(_INPUTS), [], []
        for node in step.node:
            if varying.isdisjoint(node.input) and not _has_subgraph(node) and set(_OUTPUTS).isdisjoint(node.output):
                before.append(node)
            else:
                within.append(node)
                varying.update(filter(None, node.output))
        inputs, outputs = (list(map(helper.make_empty_tensor_value_info, names)) for names in (_INPUTS, _OUTPUTS))
        body = helper.make_graph(within, "step", inputs, outputs, step.initializer)
        loop = helper.make_node("Scan", ["state", "tokens"], ["next_state", "logits"], body=body, num_scan_inputs=1)
        self._nodes = [*before, loop]

    def export(self, weights: Weights) -> bytes:
        values = self._buffers | weights
        constants = [numpy_helper.from_array(values[name], _PREFIX + name) for name in self._needed]
        return keyboard_model(self._nodes, constants, self._state_size)


def _trace(network: nn.Module, state_size: int) -> onnx.GraphProto:
    file, example = io.BytesIO(), (torch.zeros(2, state_size), torch.zeros(2, dtype=torch.int64))
    with warnings.catch_warnings(action="ignore"):  # the caller compares the result with torch's
        torch.onnx.export(
            _Step(network).eval(),
            example,
            file,  # type: ignore[arg-type]
            export_params=False,
            keep_initializers_as_inputs=True,  # or tensors that start alike, as LayerNorms do, would become one
            do_constant_folding=False,
            input_names=_INPUTS,
            output_names=_OUTPUTS,
            dynamic_axes={name: {0: "batch"} for name in (*_INPUTS, *_OUTPUTS)},
            opset_version=17,
            dynamo=False,  # the newer exporter takes ten seconds, and another dependency
        )
    return onnx.load_from_string(file.getvalue()).graph


def _has_subgraph(node: onnx.NodeProto) -> bool:
    return any(attribute.type == onnx.AttributeProto.GRAPH for attribute in node.attribute)
