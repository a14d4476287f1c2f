"""All that a run needs to know about its network. The coordinator and the wire see only named tensors."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Protocol

from fedkeys.algorithms.interface import Loss
from fedkeys.device_sim.training.engine import Engine, gradient_for
from fedkeys.device_sim.training.gradient import Gradient
from fedkeys.models.weights import Architecture, Shapes, Weights, initial_weights


class ModelSpec(Protocol):
    @property
    def shapes(self) -> Shapes: ...

    @property
    def frozen(self) -> Set[str]:
        """The tensors that never change."""

    def first_weights(self, seed: int) -> Weights: ...

    def gradient(self, engine: Engine, loss: Loss | None = None) -> Gradient: ...

    def export(self, weights: Weights, *, int8: bool = True) -> bytes:
        """Build a `keyboard.onnx`."""


@dataclass(frozen=True)
class LstmSpec:
    architecture: Architecture
    forget_bias: float = 0.0
    gain: float = 1.0
    frozen: Set[str] = frozenset()

    @property
    def shapes(self) -> Shapes:
        return self.architecture.shapes

    def first_weights(self, seed: int) -> Weights:
        return initial_weights(self.architecture, seed, self.forget_bias, self.gain)

    def gradient(self, engine: Engine, loss: Loss | None = None) -> Gradient:
        return gradient_for(self.architecture, engine, loss)

    def export(self, weights: Weights, *, int8: bool = True) -> bytes:
        from fedkeys.models.export import export_onnx  # slow to import

        return export_onnx(weights, int8=int8)
