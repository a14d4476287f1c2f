"""Build `keyboard.onnx` straight from the weights.

torch's exporter takes seconds and freezes an LSTM's sequence length. This takes milliseconds and no torch,
so a phone can do it for every model it receives.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from fedkeys.models.files import KEYBOARD_FORMAT
from fedkeys.models.symbols import SYMBOLS
from fedkeys.models.weights import Architecture, Array, Weights

# Seven bits, because x86 CPUs without VNNI saturate when they multiply by eight-bit weights.
_LEVELS = 63
_CONTRIB = "com.microsoft"


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: NDArray[Any] | list[int]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator: str, inputs: list[str], outputs: int | list[str] = 1, **attributes: Any) -> list[str]:
        if isinstance(outputs, int):
            outputs = [f"{operator}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def quantised(self, matrix: Array) -> list[str]:
        """Values, scales and zero points, with a scale for each column."""
        scale = np.maximum(np.abs(matrix).max(axis=-2), 1e-12) / _LEVELS
        values = np.rint(matrix / scale[..., None, :]).astype(np.int8)
        return [self.constant(part) for part in (values, scale, np.zeros(scale.shape, np.int8))]


def _onnx_gates(stacked: Array) -> Array:
    input_gate, forget, cell, output = np.split(stacked, 4)
    return np.concatenate([input_gate, output, forget, cell])[None]


def _lstm(graph: _Graph, weights: Weights, layer: int, inputs: str, state: list[str], int8: bool) -> list[str]:
    from_input, from_hidden, *biases = (
        _onnx_gates(weights[f"lstm.{name}_l{layer}"]) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    rest = [graph.constant(np.concatenate(biases, axis=1)), "", *state]
    size = from_hidden.shape[-1]
    if not int8:
        matrices = [graph.constant(from_input), graph.constant(from_hidden)]
        return graph.add("LSTM", [inputs, *matrices, *rest], 3, hidden_size=size)
    (first, *first_scale), (second, *second_scale) = (
        graph.quantised(matrix.transpose(0, 2, 1)) for matrix in (from_input, from_hidden)
    )
    operands = [inputs, first, second, *rest, "", *first_scale, *second_scale]
    return graph.add("DynamicQuantizeLSTM", operands, 3, domain=_CONTRIB, hidden_size=size)


def export_onnx(weights: Weights, *, int8: bool = True) -> bytes:
    architecture = Architecture.of(weights)
    graph = _Graph()
    parts, state_size = 2 * architecture.layers, 2 * architecture.layers * architecture.hidden
    first_axis, second_axis = graph.constant([0]), graph.constant([1])

    [flow] = graph.add("Gather", [graph.constant(weights["embedding.weight"]), "tokens"])
    states = graph.add("Split", graph.add("Unsqueeze", ["state", first_axis]), parts, axis=2)
    next_states: list[str] = []
    for layer in range(architecture.layers):
        flow, *layer_state = _lstm(graph, weights, layer, flow, states[2 * layer : 2 * layer + 2], int8)
        [flow] = graph.add("Squeeze", [flow, second_axis])
        next_states += layer_state
    graph.add("Squeeze", [*graph.add("Concat", next_states, axis=2), first_axis], ["next_state"])

    output, bias = weights["output.weight"].T, graph.constant(weights["output.bias"])
    if int8:
        graph.add("DynamicQuantizeMatMul", [flow, *graph.quantised(output), bias], ["logits"], domain=_CONTRIB)
    else:
        graph.add("Add", [*graph.add("MatMul", [flow, graph.constant(output)]), bias], ["logits"])
    return keyboard_model(graph.nodes, graph.constants, state_size)


def keyboard_model(nodes: list[NodeProto], constants: list[TensorProto], state_size: int) -> bytes:
    """Wrap nodes as a model: `tokens` [time, batch] and `state` [batch, S] in; `logits` and `next_state` out."""
    value, real = helper.make_tensor_value_info, TensorProto.FLOAT
    inputs = [value("tokens", TensorProto.INT64, ["time", "batch"]), value("state", real, ["batch", state_size])]
    outputs = [value("logits", real, ["time", "batch", SYMBOLS]), value("next_state", real, ["batch", state_size])]
    model = helper.make_model(
        helper.make_graph(nodes, "keyboard", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=8,
        producer_name="fedkeys",
        model_version=KEYBOARD_FORMAT,
    )
    return bytes(model.SerializeToString())
