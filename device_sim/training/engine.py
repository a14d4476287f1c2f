"""What works out gradients, and in which precision."""

from functools import cache

import msgspec

from fedkeys.device_sim.training.compiler import NoKernel, compiled_kernel
from fedkeys.device_sim.training.kernel import Kernel
from fedkeys.device_sim.training.native import NativeGradient
from fedkeys.device_sim.training.sgd import Gradient
from fedkeys.models.weights import Architecture


class Engine(msgspec.Struct, frozen=True):
    kernel: str = "auto"
    """native, torch, or whichever of them this machine can run."""
    bf16: bool = False
    device: str = "cpu"


@cache
def gradient_for(architecture: Architecture, engine: Engine) -> Gradient:
    if engine.kernel != "torch":
        try:
            return NativeGradient(architecture, Kernel(compiled_kernel(bf16=engine.bf16)))
        except NoKernel:
            if engine.kernel == "native":
                raise

    from fedkeys.device_sim.training.plain import TorchGradient, make_repeatable  # torch takes seconds to load
    from fedkeys.models.network import Network

    make_repeatable()
    return TorchGradient(Network(architecture), bf16=engine.bf16, device=engine.device)
